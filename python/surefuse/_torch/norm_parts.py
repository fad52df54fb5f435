"""Batch and group norm as two operators: their statistics, and the elementwise rest.

The backward pass can then compute a norm and its activation again from the input, which it saves anyway. And
the gradient gets statistics in f32: a trace may give them the input's dtype, and its terms cancel
too far for 16 bits.
"""

import operator
from typing import Any

import torch
from torch import fx

from surefuse import _functions as sf
from surefuse._torch import nodes
from surefuse._torch.rules import norms
from surefuse._torch.rules.registry import Kind, Type, rule, wide

aten = torch.ops.aten

_BY_CHANNEL = 0  # in place of a number of groups


def _arranged(x: Any, groups: int, *vectors: Any) -> tuple[Any, ...]:
    """The axes to reduce, and the tensors in shapes that broadcast. They may be PyTorch's or ours."""
    if groups != _BY_CHANNEL:
        return list(range(2, x.ndim + 1)), *norms.by_group(x, groups, *vectors)
    shape = [x.shape[1], *[1] * (x.ndim - 2)]
    return norms.batch_axes(x), x, *(None if each is None else each.reshape(shape) for each in vectors)


def _statistics(x: torch.Tensor, groups: int, eps: float) -> Any:
    """The mean, what rounding has added to it, and the inverse standard deviation."""
    axes, x = _arranged(x.to(torch.promote_types(x.dtype, torch.float32)), groups)
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return mean, (mean - x).mean(axes, keepdim=True), (variance + eps).rsqrt()


def _normalize(
    x: torch.Tensor, groups: int, mean: Any, excess: Any, rstd: Any, weight: Any, bias: Any
) -> Any:
    _, arranged, weight, bias = _arranged(x, groups, weight, bias)
    result = (arranged - mean + excess) * rstd * (1 if weight is None else weight) + (
        0 if bias is None else bias
    )
    return torch.empty_like(x).copy_(result.reshape(x.shape))


STATISTICS = nodes.define(
    "norm_statistics", _statistics, "(Tensor x, int groups, float eps) -> (Tensor, Tensor, Tensor)"
)
NORMALIZE = nodes.define(
    "normalize",
    _normalize,
    "(Tensor x, int groups, Tensor mean, Tensor excess, Tensor rstd, Tensor? weight, Tensor? bias) -> Tensor",
)


@rule("surefuse.norm_statistics")
def _statistics_rule(out: Type, x: Any, groups: int, eps: float) -> Any:
    axes, x = _arranged(x, groups)
    variance, mean = sf.var_mean(wide(x), axes, True, 0)
    # Subtracting a variance's mean subtracts both of its parts.
    return mean, sf.fence(mean) - mean, sf.rsqrt(variance + eps)


@rule("surefuse.normalize", Kind.ELEMENTWISE)
def _normalize_rule(out: Type, x: Any, groups: int, mean: Any, excess: Any, rstd: Any, *affine: Any) -> Any:
    _, x, weight, bias = _arranged(x, groups, *affine)
    return norms.affine((wide(x) - mean + excess) * rstd, weight, bias).reshape(out.shape)


def split_norms(graph: fx.Graph) -> None:
    for norm in graph.find_nodes(op="call_function", target=aten.native_group_norm.default):
        _split(norm, groups=norm.args[6], eps=norm.args[7])
    for target in (aten._native_batch_norm_legit_functional.default, aten._native_batch_norm_legit.no_stats):
        for norm in graph.find_nodes(op="call_function", target=target):
            if norm.args[-3]:  # in training
                _split(norm, groups=_BY_CHANNEL, eps=norm.args[-1])


def _split(norm: fx.Node, groups: int, eps: Any) -> None:
    """What is left of the norm gives its other results. The program computes their statistics only once."""
    x, weight, bias = norm.args[:3]
    results = {part.args[1]: part for part in norm.users}
    if 0 not in results or not isinstance(eps, float) or not isinstance(groups, int) or _is_empty(x):
        return
    statistics = nodes.add_before(norm, STATISTICS.default, x, groups, eps)
    mean, excess, rstd = (nodes.add_before(norm, operator.getitem, statistics, i) for i in range(3))
    with norm.graph.inserting_before(norm):
        result = norm.graph.call_function(NORMALIZE.default, (x, groups, mean, excess, rstd, weight, bias))
    result.meta = {**norm.meta, "val": results[0].meta["val"]}
    nodes.replace(results[0], result)
    for position, statistic in ((1, mean), (2, rstd)):
        if position in results:
            saved = nodes.add_before(norm, aten.view.default, statistic, [-1, groups] if groups else [-1])
            results[position].replace_all_uses_with(saved, _is_gradient)
            if not results[position].users:
                norm.graph.erase_node(results[position])
    if not norm.users:
        norm.graph.erase_node(norm)


def _is_gradient(node: fx.Node) -> bool:
    return node.target in (aten.native_group_norm_backward.default, aten.native_batch_norm_backward.default)


def _is_empty(node: fx.Node) -> bool:
    return any(isinstance(extent, int) and extent == 0 for extent in node.meta["val"].shape)
