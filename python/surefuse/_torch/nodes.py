"""Edits of an ATen graph that keep its traced values."""

from typing import Any

from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.utils._pytree import tree_leaves


def values_of(arguments: Any) -> Any:
    return fx.map_arg(arguments, lambda each: each.meta["val"])


def add_before(model: fx.Node, target: Any, *arguments: Any, **keywords: Any) -> fx.Node:
    """The new node has the model's source line, stream and pass."""
    fake_mode = next(each.fake_mode for each in tree_leaves(model.meta["val"]) if hasattr(each, "fake_mode"))
    with model.graph.inserting_before(model), fake_mode, enable_python_dispatcher():
        node = model.graph.call_function(target, arguments, keywords)
        node.meta = {**model.meta, "val": target(*values_of(arguments), **keywords)}
    return node


def replace(node: fx.Node, other: fx.Node) -> None:
    node.replace_all_uses_with(other)
    node.graph.erase_node(node)
