"""The values that a function sees while it is traced into a program."""

from __future__ import annotations

import contextlib
import contextvars
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, cast

import numpy

from surefuse import _aliasing, _dtypes, _native

_builder: contextvars.ContextVar[_native.Builder] = contextvars.ContextVar("builder")
# Whether the code that is traced is a user's, written as for NumPy or PyTorch, and not a rule of ours.
_as_arrays = contextvars.ContextVar("as_arrays", default=False)
# NumPy compares `x < 256` as written, where PyTorch and the language first wrap 256 to the dtype of `x`.
_compares_exactly = contextvars.ContextVar("compares_exactly", default=False)

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


class NotTracing(_native.Error):
    """A function of the language was called with no program to add to."""


class NeedsValue(TypeError):
    """Python asked for the value of something that has none until the program runs."""


@contextlib.contextmanager
def tracing(
    name: str, *, as_arrays: bool = False, compares_exactly: bool = False
) -> Iterator[_native.Builder]:
    """Starts a program, to which `call` adds."""
    builder = _native.Builder(name)
    with contextlib.ExitStack() as stack:
        stack.callback(_builder.reset, _builder.set(builder))
        stack.callback(_as_arrays.reset, _as_arrays.set(as_arrays))
        stack.callback(_compares_exactly.reset, _compares_exactly.set(compares_exactly))
        yield builder


def is_tracing() -> bool:
    return _builder.get(None) is not None


def call(function: str, /, *arguments: object, **keywords: object) -> Any:
    """Applies a function of the language."""
    builder = _builder.get(None)
    if builder is None:
        raise NotTracing(f"surefuse.{function} works only inside a function that surefuse.jit traces")
    if _as_arrays.get() and _differs_in_python(function, arguments):
        raise NeedsValue("Python needs the values of these integers")
    if _compares_exactly.get() and function in _COMPARISONS and len(arguments) == 2:
        arguments = _holding(*arguments), _holding(*reversed(arguments))
    named = {name: unwrap(value) for name, value in keywords.items()}
    result = wrap(builder.call(function, [unwrap(argument) for argument in arguments], named))
    if _as_arrays.get():
        operands = [operand._storage for operand in _traced_in([*arguments, *keywords.values()])]
        for tensor in _traced_in(result):
            is_number = bool(operands) and getattr(tensor, "ndim", 0) == 0
            tensor._storage = _aliasing.storage_of_result(function, operands, is_number)
    return result


def _differs_in_python(function: str, operands: Sequence[object]) -> bool:
    """Of integers, Python may make a fraction or one that is too large for i64. Its bools add up to 2."""
    if not all(isinstance(each, int) for each in operands) or not _traced_in(operands):
        return False
    if function == "pow":
        return isinstance(operands[-1], Traced) or operands[-1] != 2
    return function == "shift_left" or (
        function == "add" and all(isinstance(each, bool) for each in operands)
    )


def _holding(x: Any, number: object) -> object:
    """`x`, in a dtype that holds the number."""
    is_narrow = isinstance(x, Tensor) and x.dtype in ("u8", "i8", "i16", "i32")
    if not (is_narrow and isinstance(number, (int, numpy.integer))):
        return x
    limits = numpy.iinfo(_dtypes.LONG_NAMES[x._value.dtype])
    return x if not isinstance(number, Traced) and limits.min <= number <= limits.max else x.astype("i64")


def _traced_in(value: object) -> list[Traced]:
    if isinstance(value, (list, tuple)):
        return [each for item in value for each in _traced_in(item)]
    return [value] if isinstance(value, Traced) else []


def wrap(value: object) -> Any:
    if isinstance(value, _native.Value):
        return Size(value) if value.is_size else Tensor(value)
    return tuple(wrap(item) for item in value) if isinstance(value, tuple) else value


def unwrap(value: object) -> object:
    if isinstance(value, Traced):
        return value._value
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, _dtypes.DType):
        return value.data
    if isinstance(value, (list, tuple)):
        return [unwrap(item) for item in value]
    if isinstance(value, slice):
        return slice(unwrap(value.start), unwrap(value.stop), unwrap(value.step))
    if isinstance(value, numpy.bool_):
        return bool(value)
    if isinstance(value, numbers.Real):  # NumPy's scalars
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if hasattr(value, "__dlpack__") and not isinstance(value, type):
        raise TypeError("a traced function can use only the tensors that are passed to it as arguments")
    return _dtypes.name_of(value) or value


def _operator(function: str, *, swapped: bool = False) -> Callable[..., Any]:
    if swapped:
        return lambda right, left: call(function, left, right)
    return lambda *operands: call(function, *operands)


def _augmented(function: str, symbol: str) -> Callable[..., Any]:
    def update(target: Tensor, operand: object) -> Any:
        result = call(function, target, operand)
        if target._storage is None:
            return result
        # In place, the result keeps the target's dtype. Where eager would refuse the cast, we promote.
        old, new = target._value.dtype, result._value.dtype
        if old not in (new, "bool") and _dtypes.is_float(old) == _dtypes.is_float(new):
            result = result.astype(old)
        target._storage.overwritten_by = symbol
        return result

    return update


def _method(function: str) -> Any:
    def method(self: Tensor, /, *arguments: object, **keywords: object) -> Any:
        return call_loosely(function, self, *arguments, **keywords)

    return method


_PARAMETERS = {
    name: {parameter[0] for parameter in parameters} for name, parameters in _native.function_table().items()
}
_SYNONYMS = {"axis": ("axes",), "dim": ("axes", "axis"), "keepdim": ("keepdims",)}


def call_loosely(function: str, /, *arguments: object, **keywords: object) -> Any:
    """As `call`, but also takes NumPy's and PyTorch's words for axes."""
    for synonym in _SYNONYMS.keys() & keywords.keys():
        for name in _PARAMETERS[function].intersection(_SYNONYMS[synonym]) - keywords.keys():
            keywords[name] = keywords.pop(synonym)
    if function == "squeeze" and len(arguments) + len(keywords) == 1:
        for extent in getattr(arguments[0], "shape", ()):
            int(extent)  # the result's rank depends on it
    return call(function, *arguments, **keywords)


class Traced:
    """What tensors and sizes share: the operators."""

    __slots__ = ("_value", "_storage")

    def __init__(self, value: _native.Value) -> None:
        self._value = value
        self._storage: _aliasing.Storage | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._value})"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this too, so that what stands for a user's number passes for one."""
        if not _as_arrays.get() or (self._storage is not None and not self._value.is_size):
            return type(self)
        dtype = "i64" if self._value.is_size else self._value.dtype
        return bool if dtype == "bool" else float if _dtypes.is_float(dtype) else int

    def __str__(self) -> str:
        if isinstance(self, (int, float)):
            self._refuse_value()
        return repr(self)

    def _refuse_value(self) -> NoReturn:
        raise NeedsValue(f"{self!r} has no value while it is traced; to choose by data, use surefuse.where")

    __bool__ = __index__ = __int__ = __float__ = _refuse_value

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", swapped=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", swapped=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swapped=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", swapped=True)
    __and__, __rand__ = _operator("and"), _operator("and", swapped=True)
    __or__, __ror__ = _operator("or"), _operator("or", swapped=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swapped=True)
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", swapped=True)
    __rshift__, __rrshift__ = _operator("shift_right"), _operator("shift_right", swapped=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __invert__, __abs__ = _operator("neg"), _operator("not"), _operator("abs")

    def __pos__(self) -> Any:
        return self


class Size(Traced):
    """An extent that may differ from call to call."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `numpy.float32(2) * n` comes to `__rmul__`


class Tensor(Traced):
    """A tensor of a program that is being traced. It has a dtype and a shape, but no elements."""

    __slots__ = ()

    @property
    def dtype(self) -> str:
        """Its name in the language, such as "bf16". Under `jit` it equals NumPy's and PyTorch's dtype too."""
        return cast(str, _dtypes.DType(self._value.dtype)) if _as_arrays.get() else self._value.dtype

    @property
    def shape(self) -> tuple[Size | int, ...]:
        return cast(tuple[Size | int, ...], wrap(self._value.shape))

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    @property
    def T(self) -> Tensor:
        return self.permute(*reversed(range(self.ndim)))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a 0-d tensor has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, items: object) -> Tensor:
        return cast(Tensor, call("index", self, items if isinstance(items, tuple) else [items]))

    def __setitem__(self, items: object, value: object) -> NoReturn:
        raise TypeError(
            "a traced tensor cannot be assigned to; build a new one with surefuse.where or surefuse.cat"
        )

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        self._refuse_value()

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: object, **keywords: object) -> Any:
        from surefuse import _numpy_functions

        return _numpy_functions.apply_ufunc(ufunc, method, operands, keywords)

    def __array_function__(self, function: Any, types: object, arguments: Any, keywords: Any) -> Any:
        from surefuse import _numpy_functions

        return _numpy_functions.apply(function, arguments, keywords)

    @classmethod
    def __torch_function__(cls, function: Any, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError(
            f"torch's {function.__name__} cannot take a traced tensor; use the functions of surefuse"
        )

    def astype(self, dtype: object) -> Tensor:
        """`dtype` is a name such as "f32", or one of NumPy's or PyTorch's."""
        return cast(Tensor, call("cast", self, _dtypes.name_of(dtype) or dtype))

    def reshape(self, *shape: Size | int | Sequence[Size | int]) -> Tensor:
        return cast(Tensor, call("reshape", self, _one_list(shape)))

    def expand(self, *shape: Size | int | Sequence[Size | int]) -> Tensor:
        return cast(Tensor, call("expand", self, _one_list(shape)))

    def permute(self, *axes: int | Sequence[int]) -> Tensor:
        return cast(Tensor, call("permute", self, _one_list(axes)))

    __iadd__, __isub__ = _augmented("add", "+="), _augmented("sub", "-=")
    __imul__, __itruediv__ = _augmented("mul", "*="), _augmented("div", "/=")
    __ifloordiv__, __imod__ = _augmented("floor_divide", "//="), _augmented("remainder", "%=")
    __ipow__, __imatmul__ = _augmented("pow", "**="), _augmented("matmul", "@=")
    __iand__, __ior__, __ixor__ = _augmented("and", "&="), _augmented("or", "|="), _augmented("xor", "^=")
    __ilshift__, __irshift__ = _augmented("shift_left", "<<="), _augmented("shift_right", ">>=")

    transpose, squeeze, unsqueeze = _method("transpose"), _method("squeeze"), _method("unsqueeze")
    flatten, clamp, cumsum = _method("flatten"), _method("clamp"), _method("cumsum")
    sum, prod, mean = _method("sum"), _method("prod"), _method("mean")
    var, std, softmax = _method("var"), _method("std"), _method("softmax")
    max, min, any, all = _method("max"), _method("min"), _method("any"), _method("all")
    argmax, argmin = _method("argmax"), _method("argmin")


def _one_list(items: tuple[object, ...]) -> object:
    return items[0] if len(items) == 1 and isinstance(items[0], (list, tuple)) else items
