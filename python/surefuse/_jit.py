"""`surefuse.jit`: traces a Python function into a program, for as many calls as one program can serve."""

import enum
import functools
import inspect
import numbers
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from surefuse import _aliasing, _calls, _devices, _dtypes, _libraries, _native, _nesting, _tracing
from surefuse._native import View

Function = Callable[..., Any]


@overload
def jit(function: Function, /, *, math: str = "default", fma: bool = True) -> Function: ...
@overload
def jit(*, math: str = "default", fma: bool = True) -> Callable[[Function], Function]: ...


def jit(function: Function | None = None, /, *, math: str = "default", fma: bool = True) -> Any:
    """Compiles a function of NumPy arrays, torch tensors or other DLPack tensors into fused kernels.

    Results are of the same kind as the first tensor, and on its device and current stream. `math="portable"`
    gives the same bits on every device, and `fma=False` keeps products and sums apart.
    """
    numerics = _devices.Numerics(math, fma)
    if function is None:
        return functools.partial(jit, math=math, fma=fma)
    compiler = _Compiler(function, numerics)
    return functools.wraps(function)(_calls.with_table(compiler.plain_table, compiler.call))


class _Fixed(enum.Flag):
    """What a trace sees as constants, so that its program serves only those values."""

    NOTHING = 0
    INTEGERS = enum.auto()
    FLOATS = enum.auto()
    EXTENTS = enum.auto()

    def holds(self, argument: object) -> bool:
        if isinstance(argument, bool) or argument is None:
            return True
        kind = _Fixed.INTEGERS if isinstance(argument, int) else _Fixed.FLOATS
        return not isinstance(argument, View) and kind in self


# A function that needs a value, for a loop or an axis, fails to trace without it. These are tried in turn.
_ATTEMPTS = [
    extents | numbers
    for extents in (_Fixed.NOTHING, _Fixed.EXTENTS)
    for numbers in (_Fixed.NOTHING, _Fixed.INTEGERS, _Fixed.INTEGERS | _Fixed.FLOATS)
]


@dataclass(frozen=True)
class _Input:
    dtype: str
    shape: tuple[int | str, ...] | None = None  # None for a scalar


_Pattern = tuple[_Input | _nesting.Structure, ...]


@dataclass(frozen=True)
class _Trace:
    executables: _devices.Executables
    pack: _calls.Pack
    updated: dict[int, str]  # the arguments that the function updates in place, and with which operator


class _Compiler:
    def __init__(self, function: Function, numerics: _devices.Numerics) -> None:
        self._function = function
        self._numerics = numerics
        self._signature = inspect.signature(function)
        self._traces: dict[tuple[_nesting.Structure, _Pattern, bool], _Trace | None] = {}
        self._tables: dict[Hashable, _native.CallTable] = {}
        self.plain_table = _calls.new_table()  # for calls that the binding can take as they are

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if _tracing.is_tracing():
            return self._function(*arguments, **keywords)
        leaves: list[Any] = []
        bound = self._signature.bind(*arguments, **keywords).arguments
        structure = _nesting.flatten(dict(bound), _is_leaf, leaves)
        call = _calls.Call([_calls.plain(leaf) for leaf in leaves])
        is_plain = call.is_native and not keywords and all(map(_is_plain, arguments))
        table = self.plain_table if is_plain else self._table_for(structure, call.library)
        result = call.repeat(table)
        return self._compile_and_run(structure, call, table) if result is NotImplemented else result

    def _table_for(self, structure: _nesting.Structure, library: _libraries.Library) -> _native.CallTable:
        try:
            table = self._tables.get((structure, library))
        except TypeError as error:
            raise TypeError(f"an argument that is no tensor or number must be hashable: {error}") from None
        return table or self._tables.setdefault((structure, library), _calls.new_table())

    def _compile_and_run(
        self, structure: _nesting.Structure, call: _calls.Call, table: _native.CallTable
    ) -> Any:
        patterns = list(dict.fromkeys(_pattern(call.views, fixed) for fixed in _ATTEMPTS))
        for pattern in patterns:
            key = structure, pattern, isinstance(call.library, _libraries.Torch)
            is_last = pattern is patterns[-1]
            inputs = [position for position, item in enumerate(pattern) if isinstance(item, _Input)]
            try:
                if key not in self._traces or (is_last and self._traces[key] is None):
                    self._traces[key] = self._trace(*key)
                if trace := self._traces[key]:
                    _refuse_updates(trace, structure, call)
                    recipe = call.recipe(trace.executables, inputs, {}, trace.pack)
                    break
            except Exception:
                # The last attempt knows every value, so its error is the one that makes sense to the caller.
                if is_last:
                    raise
                self._traces.setdefault(key, None)
        return call.run(table, recipe, sorted(set(range(len(pattern))) - set(inputs)))

    def _trace(self, structure: _nesting.Structure, pattern: _Pattern, is_for_torch: bool) -> _Trace:
        names, title = _Names(), getattr(self._function, "__name__", "function")
        with _tracing.tracing(title, as_arrays=True, compares_exactly=not is_for_torch) as builder:
            leaves = [
                _declare(builder, names.make(name), item)
                for name, item in zip(_nesting.leaf_names(structure), pattern, strict=True)
            ]
            bound = inspect.BoundArguments(self._signature, _nesting.rebuild(structure, iter(leaves)))
            results: list[_tracing.Traced] = []
            returned = self._function(*bound.args, **bound.kwargs)
            shape = _nesting.flatten(returned, _is_traced, results)
            _refuse_stores(bound.arguments, leaves)
            storages = [getattr(leaf, "_storage", None) for leaf in leaves]
            updated = {
                i: each.overwritten_by for i, each in enumerate(storages) if each and each.overwritten_by
            }
            if not results and updated:
                raise _lost_update(structure, *updated.popitem())
            if not results:
                raise TypeError(f"a traced function must return a tensor, but this one gave {returned!r}")
            for result in results:
                _aliasing.check_readable(result._storage)
                builder.output(names.make("out"), _tracing.unwrap(result))
            return _Trace(_devices.Executables(builder.finish(), self._numerics), _packer(shape), updated)


def _is_traced(value: object) -> bool:
    return isinstance(value, _tracing.Traced)


def _refuse_updates(trace: _Trace, structure: _nesting.Structure, call: _calls.Call) -> None:
    """Where tensors are immutable, as in JAX, `x += y` only binds the name anew."""
    for position, symbol in trace.updated.items():
        if hasattr(call.arguments[position], "__iadd__"):
            raise _lost_update(structure, position, symbol)


def _lost_update(structure: _nesting.Structure, position: int, symbol: str) -> _native.Error:
    name = _nesting.leaf_names(structure)[position]
    return _native.Error(
        f"`{symbol}` updates the argument '{name}' in place, but jit only reads its arguments; "
        f"write `x = x {symbol[:-1]} y` and return that, or use torch.compile"
    )


def _refuse_stores(arguments: Mapping[str, Any], leaves: Sequence[object]) -> None:
    """The function was given copies of the caller's lists and dictionaries."""
    given = {id(leaf) for leaf in leaves}
    for name, argument in arguments.items():
        held: list[object] = []
        _nesting.flatten(argument, _is_traced, held)
        if any(id(each) not in given for each in held):
            raise _native.Error(
                f"a tensor is stored in the argument '{name}', where the caller would not find it; return it"
            )


def _is_leaf(value: object) -> bool:
    return value is None or isinstance(value, numbers.Real) or _libraries.library_of(value) is not None


def _is_plain(value: object) -> bool:
    return _is_leaf(value) and _calls.plain(value) is value


def _pattern(views: Sequence[Any], fixed: _Fixed) -> _Pattern:
    """Equal extents share a symbol. Only 1 broadcasts, so it stays a number, as does 0."""
    symbols: dict[int, str] = {}

    def extent(size: int) -> int | str:
        return size if size < 2 or _Fixed.EXTENTS in fixed else symbols.setdefault(size, f"N{len(symbols)}")

    def item(view: Any) -> _Input | _nesting.Structure:
        if isinstance(view, View):
            return _Input(view.dtype, tuple(extent(size) for size in view.shape))
        return _nesting.Constant(view, repr(view)) if fixed.holds(view) else _Input(_dtypes.of_number(view))

    return tuple(item(view) for view in views)


def _declare(builder: _native.Builder, name: str, item: _Input | _nesting.Structure) -> Any:
    if not isinstance(item, _Input):
        return _nesting.rebuild(item, iter(()))
    if item.shape is None:
        return _tracing.wrap(builder.scalar(name, item.dtype))
    shape = [builder.symbol(size) if isinstance(size, str) else size for size in item.shape]
    tensor = _tracing.wrap(builder.input(name, item.dtype, shape))
    tensor._storage = _aliasing.Storage()
    return tensor


class _Names:
    """Makes names that a program may use, each once."""

    _UNUSABLE = re.compile(r"N\d+|_|true|false|None|inf|nan|.*[^A-Za-z0-9_].*|")

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def make(self, wish: str) -> str:
        name = stem = "x" if self._UNUSABLE.fullmatch(wish) else wish
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 0
        return name


def _packer(structure: _nesting.Structure) -> _calls.Pack:
    if isinstance(structure, _nesting.Leaf):
        return None
    is_tuple = isinstance(structure, _nesting.Branch) and structure.kind is tuple
    if is_tuple and all(isinstance(child, _nesting.Leaf) for child in getattr(structure, "children", ())):
        return True
    return lambda results: _nesting.rebuild(structure, iter(results))
