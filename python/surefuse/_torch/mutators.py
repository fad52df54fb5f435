"""The wrappers that make a custom operator or a Triton kernel look pure, by cloning what it overwrites."""

import contextlib
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._higher_order_ops import auto_functionalize
from torch._higher_order_ops.triton_kernel_wrap import triton_kernel_wrapper_functional
from torch.utils._pytree import tree_leaves

from surefuse._torch import aliasing, sizes

_BY_NAME = auto_functionalize.auto_functionalized
_BY_BASE = auto_functionalize.auto_functionalized_v2


def is_wrapper(node: fx.Node) -> bool:
    is_custom = node.target in (_BY_NAME, _BY_BASE) and isinstance(node.args[0], torch._ops.OpOverload)
    return is_custom or node.target is triton_kernel_wrapper_functional


def cloned_operand(result: fx.Node) -> Any:
    """The tensor of which this result of a wrapper is the changed clone, if it is one."""
    if not aliasing.is_part(result) or not is_wrapper(result.args[0]):
        return None
    operand = _clones(result.args[0]).get(result.args[1], (None, None))[1]
    return operand if isinstance(operand, fx.Node) and aliasing.storage_of(operand.meta.get("val")) else None


def drop_clone(result: fx.Node, operand: fx.Node) -> None:
    """Lets the wrapper overwrite the operand itself. The result must not be used any more."""
    wrapper = result.args[0]
    clones = _clones(wrapper)
    option = {_BY_NAME: "_only_clone_these_tensors", _BY_BASE: "_only_clone_these_bases"}.get(
        wrapper.target, "tensors_to_clone"
    )
    kept = wrapper.kwargs.get(option, [key for key, _ in clones.values()])
    wrapper.update_kwarg(option, [key for key in kept if key != clones[result.args[1]][0]])
    wrapper.meta["overwrites"] = [*wrapper.meta.get("overwrites", ()), operand]


def operands(node: fx.Node) -> list[fx.Node]:
    """Each as often as it is passed."""
    keywords = {name: each for name, each in node.kwargs.items() if name != "tensor_bases"}
    return [each for each in tree_leaves((node.args, keywords)) if isinstance(each, fx.Node)]


def uses_once(node: fx.Node, base: fx.Node) -> bool:
    return sum(aliasing.base_of(each) is base for each in operands(node)) == 1


def slicing_from_the_base() -> contextlib.AbstractContextManager[Any]:
    """PyTorch counts an overwritten slice from the start of its storage, and then takes it from its base."""
    original = auto_functionalize.try_use_slice

    def slice_of(base: Any, view: Any) -> Any:
        # After an update, only the values inside the wrappers have their offsets in one storage.
        base, view = (each.from_functional() for each in (base, view))
        found = original(base, view)
        if found is None:
            return None
        axis = found[0]
        offset, step = view.storage_offset() - base.storage_offset(), view.stride(axis)
        return None if offset % step else (axis, offset // step, offset // step + view.shape[axis])

    return mock.patch.object(auto_functionalize, "try_use_slice", slice_of)


def storage_offsets(node: fx.Node) -> dict[str, fx.Node]:
    """The keywords that say where a view starts in the storage of a base, each with that base."""
    if node.target is not _BY_BASE:
        return {}
    views = (name.removesuffix("_base_index") for name in node.kwargs if name.endswith("_base_index"))
    return {
        f"{view}_storage_offset": node.kwargs["_all_bases"][node.kwargs[f"{view}_base_index"]]
        for view in views
        if f"{view}_storage_offset" in node.kwargs
    }


def note_traced_offsets(graph: fx.Graph) -> None:
    """Where each of those bases started in the trace: a number, or the node that gives it."""
    numbers = {
        sizes.expression_of(node.meta["val"]): node
        for node in reversed(graph.nodes)
        if isinstance(node.meta.get("val"), torch.SymInt)
    }
    for wrapper in graph.find_nodes(op="call_function", target=_BY_BASE):
        noted = wrapper.meta["traced_offsets"] = {}
        for name, base in storage_offsets(wrapper).items():
            offset = sizes.expression_of(base.meta["val"].storage_offset())
            if offset.is_Integer:
                noted[name] = int(offset)
            elif offset in numbers and numbers[offset] < wrapper:
                noted[name] = numbers[offset]


def _clones(wrapper: fx.Node) -> dict[Any, tuple[Any, Any]]:
    """By the key of each result that is a clone: what the wrapper's option calls it, and the original."""
    if wrapper.target is triton_kernel_wrapper_functional:
        return {name: (name, wrapper.kwargs["kwargs"][name]) for name in wrapper.kwargs["tensors_to_clone"]}
    if wrapper.target is _BY_BASE:
        originals = list(enumerate(wrapper.kwargs.get("_all_bases", ())))
    else:
        originals = [
            (name, wrapper.kwargs[name]) for name in auto_functionalize.get_mutable_args(wrapper.args[0])[0]
        ]
    return dict(enumerate(originals, max(len(wrapper.args[0]._schema.returns), 1)))
