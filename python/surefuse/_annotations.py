"""Reads the dtype and the shape of a spec's annotation: jaxtyping's, or any with `dims` and `dtype`."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from surefuse import _dtypes


def describes_tensor(annotation: Any) -> bool:
    return hasattr(annotation, "dim_str") or (hasattr(annotation, "dims") and hasattr(annotation, "dtype"))


def means_torch(annotation: Any) -> bool:
    """One that names no kind of array means PyTorch's, if that is in use."""
    torch: Any = sys.modules.get("torch")
    kind = torch and getattr(annotation, "array_type", torch.Tensor)
    return isinstance(kind, type) and issubclass(kind, torch.Tensor)


def dtypes_of(annotation: Any) -> list[str]:
    """Those that it allows, the most usual first."""
    allowed = annotation.dtypes if hasattr(annotation, "dim_str") else [annotation.dtype]
    names = map(_dtypes.name_of, allowed if isinstance(allowed, (list, tuple)) else _dtypes.LONG_NAMES)
    if not (known := [name for name in names if name]):
        raise TypeError(f"Surefuse has no dtype for {annotation}")
    return sorted(known, key=lambda name: (name != "f32", name != "i32"))


def shape_of(name: str, annotation: Any, sizes: Mapping[str, int]) -> tuple[int, ...]:
    shape = []
    for text in _extents(annotation):
        try:
            shape.append(int(eval(text, {}, dict(sizes))))
        except (NameError, SyntaxError):
            raise ValueError(f"'{name}' has the extent '{text}', which `sizes` does not determine") from None
    return tuple(shape)


def sizes_named(annotation: Any) -> set[str]:
    return {word for text in _extents(annotation) for word in re.findall(r"[^\W\d]\w*", text)}


def _extents(annotation: Any) -> list[str]:
    """Each as a Python expression. jaxtyping may put a label and `=` before it."""
    if hasattr(annotation, "dim_str"):
        return [text.rpartition("=")[2].lstrip("#") for text in annotation.dim_str.split()]
    dims = annotation.dims if isinstance(annotation.dims, (list, tuple)) else [annotation.dims]
    return [
        str(dim if isinstance(dim, (int, str)) else getattr(dim, "name", None) or dim.size) for dim in dims
    ]
