"""The statistics that group norm's gradient reads.

A trace gives them the input's dtype, and the gradient's terms cancel too far for 16 bits.
"""

from typing import Any

import torch
from torch import Tensor, fx

from surefuse._torch.rules import RULES

aten = torch.ops.aten

_BACKWARD = aten.native_group_norm_backward.default
_CAST = aten._to_copy.default
_SCHEMA = (
    "(Tensor x, Tensor? weight, Tensor? bias, SymInt batch, SymInt channels, SymInt pixels, int groups, "
    "float eps) -> (Tensor, Tensor, Tensor)"
)


def _with_f32_statistics(x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Any:
    wide = (None if each is None else each.float() for each in (x, weight, bias))
    result, mean, rstd = aten.native_group_norm(*wide, *rest)
    return result.to(x.dtype), mean, rstd


torch.library.custom_op(
    "surefuse::group_norm", _with_f32_statistics, mutates_args=(), schema=_SCHEMA
).register_fake(_with_f32_statistics)
RULES[torch.ops.surefuse.group_norm] = RULES[aten.native_group_norm]


def save_statistics_in_f32(graph: fx.Graph) -> None:
    for norm in graph.find_nodes(op="call_function", target=aten.native_group_norm.default):
        result, mean, rstd = norm.meta["val"]
        if mean.itemsize != 2:
            continue
        with mean.fake_mode:
            values = result, mean.float(), rstd.float()
        with graph.inserting_before(norm):
            wide = graph.call_function(torch.ops.surefuse.group_norm.default, norm.args)
        wide.meta = {**norm.meta, "val": values}
        norm.replace_all_uses_with(wide)
        graph.erase_node(norm)
        for statistic in [part for part in wide.users if part.args[1] > 0]:
            _widen(statistic, values[statistic.args[1]])


def _widen(statistic: fx.Node, value: Tensor) -> None:
    """Any user but the gradient still gets the traced dtype."""
    graph, traced = statistic.graph, statistic.meta
    statistic.meta = {**traced, "val": value}
    if others := [user for user in statistic.users if user.target is not _BACKWARD]:
        with graph.inserting_after(statistic):
            narrow = graph.call_function(_CAST, (statistic,), {"dtype": traced["val"].dtype})
        narrow.meta = traced
        statistic.replace_all_uses_with(narrow, others.__contains__)
