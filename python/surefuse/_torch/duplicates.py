"""Has PyTorch merge equal nodes, but not those that a caller could tell apart."""

import math
from typing import Any

from torch import fx
from torch._functorch.compile_utils import fx_graph_cse
from torch.utils._pytree import tree_leaves

from surefuse._torch import aliasing, effects

_REPEATABLE_NAMESPACES = ("aten", "prims", "surefuse")
_MARK = "surefuse_distinct"


def merged(graph: fx.Graph, **options: Any) -> fx.Graph:
    """As `fx_graph_cse`, from which a node is kept by a keyword that no other has."""
    returned = _storages(*graph.output_node().all_input_nodes)
    for position, node in enumerate(graph.nodes):
        if node.op == "call_function" and (_is_distinct(node) or not returned.isdisjoint(_storages(node))):
            node.update_kwarg(_MARK, position)
    result = fx_graph_cse(graph, **options)
    for node in (*graph.nodes, *result.nodes):
        if _MARK in node.kwargs:
            node.kwargs = {name: each for name, each in node.kwargs.items() if name != _MARK}
    result.owning_module = graph.owning_module
    return result


def _is_distinct(node: fx.Node) -> bool:
    """A custom operator may draw numbers or keep state, and PyTorch 2.11 takes -0.0 for 0.0."""
    is_foreign = getattr(node.target, "namespace", "aten") not in _REPEATABLE_NAMESPACES
    zeros = (each for each in tree_leaves((node.args, node.kwargs)) if type(each) is float and each == 0)
    return is_foreign or effects.is_random(node) or any(math.copysign(1, each) < 0 for each in zeros)


def _storages(*nodes: fx.Node) -> set[int]:
    values = tree_leaves([node.meta.get("val") for node in nodes])
    return set(filter(None, map(aliasing.storage_of, values)))
