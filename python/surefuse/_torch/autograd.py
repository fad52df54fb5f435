"""What AOTAutograd takes apart before it splits a graph, and what it may compute again in the backward one.

Most operators stay whole until they are lowered, which keeps eager's strides and our own compositions.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions
from torch._functorch import config as aot_config

from surefuse._torch import (
    batch,
    channels_last,
    convolution,
    interpolation,
    log_softmax,
    nll_loss,
    nodes,
    norm_parts,
    products,
    saving,
    strided_scatter,
    window_gradients,
)
from surefuse._torch.rules import RULES, Kind

aten = torch.ops.aten

_FOREACH_ALIASES = {"norm": aten.linalg_vector_norm, "maximum": aten.clamp_min, "minimum": aten.clamp_max}


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(get_decompositions([aten._log_softmax_backward_data, aten.as_strided_copy]))
    table[aten._log_softmax.default] = log_softmax.in_parts
    table[aten.nll_loss_backward.default] = table[aten.nll_loss2d_backward.default] = nll_loss.backward
    table[aten.nll_loss_forward.default] = table[aten.nll_loss2d_forward.default] = nll_loss.forward
    table[aten.convolution.default] = convolution.forward
    table[aten.convolution_backward.default] = convolution.backward
    table[aten.threshold_backward.default] = _relu_backward
    table[aten.as_strided_scatter.default] = strided_scatter.as_gather
    table |= interpolation.gradient_decompositions()
    for packet, single in _foreach_operators().items():
        for overload in (getattr(packet, name) for name in packet.overloads()):
            takes_scalars = any(argument.name == "scalars" for argument in overload._schema.arguments)
            if not overload._schema.is_mutable and not (takes_scalars and overload._overloadname == "Tensor"):
                table[overload] = functools.partial(_for_each, single)
    return table


def tangents_without_overlap(module: fx.GraphModule) -> Any:
    """AOTAutograd copies a result's gradient to that result's strides, where windows overwrite each other."""
    results = (each.meta.get("example_value") for each in module.graph.output_node().all_input_nodes)
    if any(map(_may_overlap_itself, results)):
        return aot_config.patch(guess_tangent_strides_as_outputs=False)
    return contextlib.nullcontext()


def _may_overlap_itself(x: Any) -> bool:
    """At symbolic sizes AOTAutograd takes dense gradients anyway."""
    if not (isinstance(x, torch.Tensor) and x.requires_grad and x.layout == torch.strided):
        return False
    return not x._has_symbolic_sizes_strides and torch._debug_has_internal_overlap(x) != 0


def _relu_backward(grad: torch.Tensor, x: torch.Tensor, threshold: Any) -> Any:
    """In two steps, so that a mask may be saved in place of `x`."""
    if threshold != 0 or grad.dtype != x.dtype or not x.is_floating_point():
        return NotImplemented
    return torch.where(x <= 0, 0, grad)


def _foreach_operators() -> dict[Any, Any]:
    """For each operator on lists of tensors, which optimizers use, the one that it applies to each."""
    names = ["norm", *(packet.__name__ for packet, rule in RULES.items() if rule.kind is not Kind.PRODUCT)]
    return {
        getattr(aten, f"_foreach_{name}"): _FOREACH_ALIASES.get(name, getattr(aten, name))
        for name in names
        if hasattr(aten, f"_foreach_{name}")
    }


def _for_each(single: Any, *arguments: Any, **keywords: Any) -> list[Any]:
    def apply(*operands: Any) -> Any:
        if single in (aten.addcmul, aten.addcdiv) and len(operands) == 4:
            return single(*operands[:3], value=operands[3])
        if single is aten.linalg_vector_norm and len(operands) == 3:
            return single(*operands[:2], dtype=operands[2])
        return single(*operands, **keywords)

    count = next(len(argument) for argument in arguments if isinstance(argument, (list, tuple)))
    columns = [each if isinstance(each, (list, tuple)) else [each] * count for each in arguments]
    return [apply(*operands) for operands in zip(*columns, strict=True)]


def _apply_masks_apart(graph: fx.Graph) -> None:
    """Only a dropout's mask is then random, and its result need not be saved."""
    for dropout in graph.find_nodes(op="call_function", target=aten.native_dropout.default):
        x, p, is_training = dropout.args
        parts = {part.args[1]: part for part in dropout.users}
        if len(parts) == 2 and isinstance(p, float) and 0 < p < 1 and is_training is not False:
            dropout.append(parts[1])
            result = nodes.add_before(
                parts[0], aten.native_dropout_backward.default, x, parts[1], 1 / (1 - p)
            )
            result.meta["val"] = parts[0].meta["val"]
            nodes.replace(parts[0], result)


def _remove_products_with_one(graph: fx.Graph) -> None:
    """The gradients of `addcmul` and `addcdiv` have them, and each would be saved beside its operand."""
    for product in graph.find_nodes(op="call_function", target=aten.mul.Scalar):
        x, factor = product.args
        given, made = x.meta["val"], product.meta["val"]
        is_same = type(factor) in (int, float) and factor == 1 and given.dtype == made.dtype
        if is_same and all(user.target in (aten.mul.Tensor, aten.div.Tensor) for user in product.users):
            nodes.replace(product, x)


def split_forward_from_backward(
    policy: products.Policy, known: batch.Inputs, joint: fx.GraphModule, inputs: Any, **options: Any
) -> Any:
    # Autograd detaches each result that it saves, and the partitioner would never look behind that.
    for node in joint.graph.find_nodes(op="call_function", target=aten.detach.default):
        if all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
            joint.graph.erase_node(node)
    nll_loss.remove_sums_over_classes(joint.graph)
    _apply_masks_apart(joint.graph)
    _remove_products_with_one(joint.graph)
    norm_parts.split_norms(joint.graph)
    window_gradients.save_less(joint.graph)
    channels_last.keep_between_convolutions(joint.graph)
    batch.mark_backward(joint.graph, known)
    return saving.partition(policy, {*known.parameters, *known.leaves}, joint, inputs, **options)
