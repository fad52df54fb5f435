"""Replaces, in Dynamo's graph, the functions whose meaning changes when tracing takes them apart."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from surefuse._torch import bincount, chosen_attention, expansions, experts, flex, products
from surefuse._torch.embedding_bag import embedding_bag
from surefuse._torch.index_checks import checked
from surefuse._torch.interpolation import interpolate, upsample, upsample_nearest
from surefuse._torch.rules.scalars import eager_does

_rounds_softshrink_on_cpu = eager_does(
    lambda: functional.softshrink(torch.full([], 0.3).bfloat16(), 0.3) == 0
)


def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's parts do not check the classes, or cut the graph to do so."""
    if isinstance(num_classes, int) and num_classes == -1:
        return functional.one_hot(input)
    return (checked(input, num_classes)[..., None] == torch.arange(num_classes, device=input.device)).long()


def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> Tensor:
    """PyTorch's parts do not check every label, and in 2.11 count those past the end of a row's list."""
    if size_average is not None or reduce is not None:
        reduction = torch.nn._reduction.legacy_get_string(size_average, reduce)
    scores, labels = torch.atleast_1d(input, target)
    scores, classes = scores.to(torch.promote_types(input.dtype, torch.float32)), scores.shape[-1]
    is_listed = (labels < 0).cumsum(-1) == 0
    # A GPU does not look past the end of a list.
    labels = checked((labels if input.is_cpu else labels.where(is_listed, -1)) + 1, classes + 1) - 1
    counts = ((labels[..., None] == torch.arange(classes, device=input.device)) & is_listed[..., None]).sum(
        -2
    )
    margins = 1 - scores[..., None] + scores[..., None, :]  # by label, and other class
    violates = (counts > 0)[..., None] & (counts == 0)[..., None, :] & (margins > 0)
    losses = (margins.where(violates, 0) * counts[..., None]).sum((-2, -1)) / classes
    return {"none": losses, "mean": losses.mean(), "sum": losses.sum()}[reduction].to(input.dtype)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """For a PyTorch whose CPU kernel rounds the bound to 16 bits only in the backward pass."""
    if not input.is_cpu or input.itemsize != 2:
        return functional.softshrink(input, lambd)
    shrunk = functional.softshrink(input.float(), lambd).to(input.dtype)
    return torch.where(input.abs() <= lambd, shrunk.detach(), shrunk)


_FUNCTIONAL = (
    interpolate,
    upsample,
    upsample_nearest,
    embedding_bag,
    one_hot,
    multilabel_margin_loss,
    softshrink,
)
REPLACEMENTS: tuple[Callable[..., Any], ...] = (
    *_FUNCTIONAL,
    bincount.bincount,
    expansions.with_rank,
    experts.grouped_mm,
    flex.flex_attention,
    *chosen_attention.REPLACEMENTS,
)


def replace(module: fx.GraphModule, policy: products.Policy) -> None:
    replacements: list[Callable[..., Tensor]] = list(_FUNCTIONAL)
    if policy.numerics.portable or _rounds_softshrink_on_cpu():
        replacements.remove(softshrink)
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            for replacement in replacements:
                _replace_calls(each, getattr(functional, replacement.__name__), replacement)
            for spelling in bincount.SPELLINGS:
                _replace_calls(each, spelling, bincount.bincount)
            for node, rank in expansions.written_without_repeats(each):
                _replace_node(each, node, expansions.with_rank, (node.args[0], rank), {})
            if policy.choice != "library":
                options = {"choice": policy.choice, "numerics": dataclasses.asdict(policy.numerics)}
                _replace_calls(each, torch.ops.higher_order.flex_attention, flex.flex_attention, **options)
                chosen_attention.replace(each, policy)
                _replace_experts(each, policy)


def _replace_experts(module: fx.GraphModule, policy: products.Policy) -> None:
    calls = [node for node in module.graph.nodes if str(node.target) == experts.TRANSFORMERS_OPERATOR]
    if calls and not any(policy.leaves_products_of(node.meta["example_value"]) for node in calls):
        _replace_calls(module, calls[0].target, experts.grouped_mm)


def _replace_calls(module: fx.GraphModule, function: Any, replacement: Any, **options: Any) -> None:
    for node in module.graph.find_nodes(
        op="call_method" if isinstance(function, str) else "call_function", target=function
    ):
        if any(map(is_traceable_wrapper_subclass, tree_leaves(node.meta.get("example_value")))):
            continue  # a DTensor, for one, does not mix with plain tensors
        _replace_node(module, node, replacement, node.args, {**node.kwargs, **options})


def _replace_node(module: fx.GraphModule, node: fx.Node, function: Any, args: Any, kwargs: Any) -> None:
    with module.graph.inserting_before(node):
        new = module.graph.call_function(function, args, kwargs)
    node.replace_all_uses_with(new, propagate_meta=True)
    module.graph.erase_node(node)
    module.recompile()
