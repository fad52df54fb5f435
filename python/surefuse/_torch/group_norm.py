"""The statistics that group norm's gradient reads."""

import operator
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten

_BACKWARD = aten.native_group_norm_backward.default
_CAST = aten._to_copy.default


def save_statistics_in_f32(graph: fx.Graph) -> None:
    """A trace gives them the input's dtype, and the gradient's terms cancel too far for 16 bits."""
    for norm in graph.find_nodes(op="call_function", target=aten.native_group_norm.default):
        mean = norm.meta["val"][1]
        if mean.itemsize != 2:
            continue
        with graph.inserting_before(norm), mean.fake_mode:
            tensors = (each and _call(norm, _CAST, each, dtype=torch.float32) for each in norm.args[:3])
            wide_norm = _call(norm, norm.target, *tensors, *norm.args[3:])
            for result in list(norm.users):
                wide = _call(result, operator.getitem, wide_norm, result.args[1])
                if result.args[1] > 0:
                    result.replace_all_uses_with(wide, lambda user: user.target is _BACKWARD)
                if result.users:
                    result.replace_all_uses_with(_call(result, _CAST, wide, dtype=result.meta["val"].dtype))
                graph.erase_node(result)
        graph.erase_node(norm)


def _call(like: fx.Node, target: Any, *arguments: Any, **keywords: Any) -> fx.Node:
    node = like.graph.call_function(target, arguments, keywords)
    values = tree_map_only(fx.Node, lambda each: each.meta["val"], arguments)
    node.meta = {**like.meta, "val": target(*values, **keywords)}
    return node
