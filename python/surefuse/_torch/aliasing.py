"""Which nodes of an ATen graph share memory."""

import operator
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

# Views, as an operator and its arguments but the first.
Path = tuple[tuple[Any, tuple[Any, ...]], ...]


def update(base: torch.Tensor, path: Path, mutator: Any, /, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """As a node, this is the next version of `base`: itself, once `mutator` has changed a view of it."""
    view = base
    for step, rest in path:
        view = step(view, *rest)
    mutator(view, *arguments, **keywords)
    return base


def updated(base: torch.Tensor, writer: object) -> torch.Tensor:
    """As a node, this is the version of `base` that `writer` has left."""
    return base


def is_part(node: fx.Node) -> bool:
    return node.target is operator.getitem


def is_view(node: fx.Node) -> bool:
    """Whether its result shares the memory of its first argument."""
    if is_part(node):
        return is_view(node.args[0])
    return node.target is aten._unsafe_view.default or bool(getattr(node.target, "is_view", False))


def base_of(node: fx.Node) -> fx.Node:
    while is_view(node):
        node = node.args[0]
    return node


def memory_of(node: fx.Node) -> fx.Node:
    """The first version of its base."""
    while is_view(node) or node.target in (update, updated):
        node = node.args[0]
    return node


def aliases_of(base: fx.Node) -> list[fx.Node]:
    """It, and the views of this version."""
    aliases = [base]
    for alias in aliases:
        aliases += [user for user in alias.users if is_view(user) and user.args[0] is alias]
    return aliases


def readers_of(base: fx.Node) -> list[fx.Node]:
    return [user for alias in aliases_of(base) for user in alias.users]


def storage_of(value: Any) -> int | None:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested
    return int(value.untyped_storage()._cdata) if is_dense else None


def allocates(node: fx.Node) -> bool:
    """Whether it is one of ATen's operators, and each of its results has new memory."""
    node = node.args[0] if is_part(node) else node
    if getattr(node.target, "namespace", None) != "aten" or is_view(node) or node.target._schema.is_mutable:
        return False
    results, operands = (
        [storage for value in tree_leaves(values) if (storage := storage_of(value))]
        for values in (node.meta.get("val"), [each.meta.get("val") for each in node.all_input_nodes])
    )
    return len(set(results) - set(operands)) == len(results)
