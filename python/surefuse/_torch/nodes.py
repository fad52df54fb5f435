"""Edits of an ATen graph that keep its traced values."""

from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.utils._pytree import tree_leaves


def define(name: str, function: Any, schema: str) -> Any:
    """An operator for passes to write. The function runs it if it is left to PyTorch, and traces it."""
    torch.library.custom_op(f"surefuse::{name}", function, mutates_args=(), schema=schema).register_fake(
        function
    )
    return getattr(torch.ops.surefuse, name)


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
