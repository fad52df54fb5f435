"""The names that NumPy, PyTorch and their like give to the language's dtypes."""

import collections

import numpy

LONG_NAMES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
}
_SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()} | {name: name for name in LONG_NAMES}


def name_of(dtype: object) -> str | None:
    """ "f32" for `surefuse.f32`, `torch.float32`, `numpy.float32` and `numpy.dtype("float32")`."""
    return _SHORT_NAMES.get(getattr(dtype, "__name__", str(dtype)).removeprefix("torch."))


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


class DType(collections.UserString):
    """A dtype's name, which also equals the same dtype of NumPy or PyTorch.

    It is no `str`, since NumPy would then read "f16" as a float of 16 bytes, and "i8" as int64.
    """

    def __eq__(self, other: object) -> bool:
        if str(other) == self.data:
            return True
        name = name_of(other)
        if name is None and other is not None:
            try:
                name = name_of(numpy.dtype(other))  # type: ignore[call-overload]
            except (TypeError, ValueError):
                return False
        return name == self.data

    __hash__ = collections.UserString.__hash__

    @property
    def dtype(self) -> numpy.dtype[numpy.generic]:
        """Where NumPy looks, as in `numpy.finfo(x.dtype)`."""
        return numpy.dtype(LONG_NAMES[self.data])


def of_number(number: object) -> str:
    """The dtype that holds a Python number."""
    return "bool" if isinstance(number, bool) else "i64" if isinstance(number, int) else "f64"
