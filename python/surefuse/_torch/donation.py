"""Lets a backward region write its result over a saved tensor that nothing else will read.

The gradient of a language model's logits is its largest tensor, and is made when memory is at its peak.
"""

from collections import Counter

import torch
from torch import fx
from torch._guards import TracingContext

from surefuse._torch.operations import Slot
from surefuse._torch.partition import Group

aten = torch.ops.aten

_KEEP_ORDER = (aten.view.default, aten._unsafe_view.default, aten._to_copy.default)


def donated_inputs(graph: fx.Graph) -> list[fx.Node]:
    """The saved tensors of a backward graph that AOTAutograd gives away, and that share no memory."""
    context = TracingContext.try_get()
    positions = context.fw_metadata.bw_donated_idxs if context and context.fw_metadata else None
    inputs = graph.find_nodes(op="placeholder")
    storages = {
        node: node.meta["val"].untyped_storage()._cdata
        for node in inputs
        if isinstance(node.meta.get("val"), torch.Tensor) and node.meta["val"].layout == torch.strided
    }
    sharers = Counter(storages.values())
    donated = (inputs[position] for position in positions or ())
    return [node for node in donated if node in storages and sharers[storages[node]] == 1]


def overwrite_donated(donated: list[fx.Node], groups: list[Group]) -> None:
    readers = Counter(
        operand
        for group in groups
        for operand in {each for operation in group.operations.values() for each in operation.operands}
    )
    for group in groups:
        # With several results or a reduction there may be several kernels, and then a copy.
        if len(group.outputs) != 1 or not all(map(_is_one_kernel_step, group.operations)):
            continue
        output = group.outputs[0]
        result = group.operations[output].result
        if output in group.views and not _are_alike(group.views[output][1].result, result):
            continue
        for saved in donated:
            if readers[saved] == 1 and _only_flows_through(saved, group) and _fits(saved, result):
                group.overwritten[output] = saved
                break


def _keeps_order(node: fx.Node) -> bool:
    return node.target in _KEEP_ORDER or torch.Tag.pointwise in getattr(node.target, "tags", ())


def _is_one_kernel_step(node: fx.Node) -> bool:
    return (
        _keeps_order(node)
        or getattr(node.target, "is_view", False)
        or node.target in (aten.arange.default, aten.arange.start_step, aten.scalar_tensor.default)
    )


def _are_alike(a: Slot, b: Slot) -> bool:
    return vars(a) == vars(b)


def _fits(saved: fx.Node, result: Slot) -> bool:
    return bool(saved.meta["val"].is_contiguous()) and _are_alike(Slot.of(saved.meta["val"]), result)


def _only_flows_through(saved: fx.Node, group: Group) -> bool:
    """Whether all that is made from it, up to the result, is made in the group, element for element."""
    pending, seen = [saved], {saved, *group.outputs}
    while pending:
        for user in pending.pop().users:
            if user.target is aten.sym_size.int:
                continue
            if user not in group.operations or not _keeps_order(user):
                return False
            if user not in seen:
                seen.add(user)
                pending.append(user)
    return True
