"""Takes nested tuples, lists and dictionaries apart, and puts them together again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Leaf:
    name: str  # of the parameter that holds it


@dataclass(frozen=True)
class Constant:
    value: Any
    spelling: str  # tells 1 from 1.0 and True, and 0.0 from -0.0


@dataclass(frozen=True)
class Branch:
    kind: Any
    keys: tuple[Any, ...]
    children: tuple["Structure", ...]


Structure = Leaf | Constant | Branch


def flatten(value: Any, is_leaf: Callable[[Any], bool], leaves: list[Any], name: str = "") -> Structure:
    """Appends the leaves to `leaves`."""
    if is_leaf(value):
        leaves.append(value)
        return Leaf(name)
    if isinstance(value, dict):
        children = [flatten(item, is_leaf, leaves, name or str(key)) for key, item in value.items()]
        return Branch(dict, tuple(value), tuple(children))
    if isinstance(value, (tuple, list)):
        return Branch(type(value), (), tuple(flatten(item, is_leaf, leaves, name) for item in value))
    return Constant(value, repr(value) if isinstance(value, (int, float)) else "")


def rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, Leaf):
        return next(leaves)
    if isinstance(structure, Constant):
        return structure.value
    items = [rebuild(child, leaves) for child in structure.children]
    if structure.kind is dict:
        return dict(zip(structure.keys, items, strict=True))
    return getattr(structure.kind, "_make", structure.kind)(items)


def leaf_names(structure: Structure) -> list[str]:
    if isinstance(structure, Branch):
        return [name for child in structure.children for name in leaf_names(child)]
    return [structure.name] if isinstance(structure, Leaf) else []
