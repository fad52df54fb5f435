"""NumPy's functions on traced tensors, with NumPy's parameters and defaults."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from surefuse import _dtypes
from surefuse._tracing import NeedsValue, Tensor, call

# The ufuncs behind Python's operators, and then the others, by their names in the language.
_OPERATORS = {
    **{name: name for name in ("add", "floor_divide", "remainder", "matmul", "equal", "not_equal")},
    **{name: name for name in ("less", "less_equal", "greater", "greater_equal")},
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "power": "pow"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"},
    **{"left_shift": "shift_left", "right_shift": "shift_right"},
}
_RENAMED = {
    **_OPERATORS,
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "square")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "trunc")},
    **{
        name: name
        for name in ("maximum", "minimum", "fmod", "copysign", "signbit", "isnan", "isinf", "isfinite")
    },
    **{f"logical_{name}": f"logical_{name}" for name in ("and", "or", "xor", "not")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{
        "absolute": "abs",
        "negative": "neg",
        "positive": "copy",
        "invert": "not",
        "rint": "round",
    },
}
_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(call, ours) for name, ours in _RENAMED.items()},
    "fabs": lambda x: abs(x if _dtypes.is_float(str(x.dtype)) else x * 1.0),
    "sign": lambda x: call("where", x != x, x, call("sign", x)),
    "reciprocal": lambda x: (1 / x).astype(x.dtype),
    "fmax": lambda a, b: call("maximum", _unless_nan(a, b), _unless_nan(b, a)),
    "fmin": lambda a, b: call("minimum", _unless_nan(a, b), _unless_nan(b, a)),
}


def _unless_nan(x: Any, other: Any) -> Any:
    return call("where", x != x, other, x)


def _as(x: Tensor, dtype: object) -> Tensor:
    return x if dtype is None else x.astype(numpy.dtype(dtype))  # type: ignore[call-overload]


def _accumulating(name: str) -> Callable[..., Any]:
    return lambda a, axis=None, dtype=None, *, keepdims=False: _as(
        call(name, _as(a, dtype), axis, keepdims), dtype
    )


def _averaged(x: Tensor, dtype: object) -> Tensor:
    x = _as(x, dtype)
    return x if _dtypes.is_float(str(x.dtype)) else x.astype("f64")


def _mean(a: Tensor, axis: Any = None, dtype: object = None, *, keepdims: bool = False) -> Any:
    return _as(call("mean", _averaged(a, dtype), axis, keepdims), dtype)


def _selecting(name: str) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: call(name, a, axis, keepdims)


def _spread(name: str) -> Callable[..., Any]:
    return lambda a, axis=None, dtype=None, *, ddof=0, keepdims=False: call(
        name, _averaged(a, dtype), axis, keepdims, ddof
    )


def _filled(a: Tensor, fill_value: object, dtype: object = None) -> Any:
    return call("full", a.shape, fill_value, a.dtype if dtype is None else numpy.dtype(dtype))  # type: ignore[call-overload]


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return call("clamp", a, min if a_min is None else a_min, max if a_max is None else a_max)


def _concatenate(arrays: Sequence[Tensor], axis: int | None = 0) -> Any:
    return call("cat", [each.flatten() for each in arrays], 0) if axis is None else call("cat", arrays, axis)


def _along(name: str, a: Tensor, axis: int | None) -> Any:
    return call(name, a.flatten(), 0) if axis is None else call(name, a, axis)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(numpy, name): _accumulating(name) for name in ("sum", "prod")},
    **{getattr(numpy, name): _selecting(name) for name in ("max", "min", "argmax", "argmin", "any", "all")},
    **{getattr(numpy, name): _spread(name) for name in ("var", "std")},
    numpy.mean: _mean,
    numpy.amax: _selecting("max"),
    numpy.amin: _selecting("min"),
    numpy.cumsum: lambda a, axis=None: _along("cumsum", a, axis),
    numpy.cumprod: lambda a, axis=None: _along("cumprod", a, axis),
    numpy.sort: lambda a, axis=-1, kind=None, stable=None: _along("sort", a, axis)[0],
    numpy.argsort: lambda a, axis=-1, kind=None, stable=None: _along("argsort", a, axis),
    numpy.clip: _clip,
    numpy.round: lambda a: call("round", a),
    numpy.where: lambda condition, x, y: call("where", condition != 0, x, y),
    numpy.concatenate: _concatenate,
    numpy.stack: lambda arrays, axis=0: call("stack", arrays, axis),
    numpy.reshape: lambda a, shape: a.reshape(shape),
    numpy.ravel: lambda a: a.flatten(),
    numpy.transpose: lambda a, axes=None: a.T if axes is None else a.permute(axes),
    numpy.swapaxes: lambda a, axis1, axis2: a.transpose(axis1, axis2),
    numpy.squeeze: lambda a, axis=None: a.squeeze() if axis is None else a.squeeze(axis),
    numpy.expand_dims: lambda a, axis: a.unsqueeze(axis),
    numpy.broadcast_to: lambda array, shape: array.expand(shape),
    numpy.flip: lambda m, axis=None: call("flip", m, axis),
    numpy.tril: lambda m, k=0: call("tril", m, k),
    numpy.triu: lambda m, k=0: call("triu", m, k),
    numpy.copy: lambda a: call("copy", a),
    numpy.full_like: _filled,
    numpy.zeros_like: lambda a, dtype=None: _filled(a, 0, dtype),
    numpy.ones_like: lambda a, dtype=None: _filled(a, 1, dtype),
    numpy.shape: lambda a: a.shape,
    numpy.ndim: lambda a: a.ndim,
}


def apply_ufunc(
    ufunc: numpy.ufunc, method: str, operands: Sequence[Any], keywords: Mapping[str, object]
) -> Any:
    name = ufunc.__name__
    if name not in _UFUNCS or method != "__call__":
        raise _unknown(name if method == "__call__" else f"{name}.{method}")
    if "out" in keywords:
        raise TypeError(f"numpy.{name} cannot write a traced result in place; assign it to a name")
    if keywords:
        raise TypeError(f"numpy.{name} takes no {', '.join(keywords)} with a traced tensor")
    if name not in _OPERATORS:
        _require_tensor(operands)
    return _UFUNCS[name](*map(_plain, operands))


def apply(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if function not in _FUNCTIONS:
        raise _unknown(function.__name__)
    ours = _FUNCTIONS[function]
    try:
        inspect.signature(ours).bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"numpy.{function.__name__} with a traced tensor: {error}") from None
    _require_tensor([*arguments, *keywords.values()])
    return ours(*map(_plain, arguments), **keywords)


def _plain(operand: Any) -> Any:
    """NumPy may wrap a number in a 0-d array."""
    return (
        operand.item()
        if isinstance(operand, (numpy.ndarray, numpy.generic)) and operand.ndim == 0
        else operand
    )


def _require_tensor(operands: Sequence[Any]) -> None:
    """A function of numbers alone is left to NumPy, which computes it in f64 once their values are fixed."""
    if not any(isinstance(each, (list, tuple)) or getattr(each, "_storage", None) for each in operands):
        raise NeedsValue("NumPy needs the value of a number")


def _unknown(name: str) -> TypeError:
    return TypeError(f"numpy.{name} cannot take a traced tensor; compose it from the functions of surefuse")
