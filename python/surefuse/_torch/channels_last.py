"""Keeps images channels-last from one convolution to the next.

That is the layout of cuDNN's fast kernels. Given another, it transposes every operand and result, or
takes a slow kernel. Ours serve any layout with the same bits, so between two convolutions only the traced
strides change. Whatever could tell, such as a view or the graph's caller, gets a copy with those that it had.
Such a copy is inlined like any other, and costs nothing unless it is stored.
"""

from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_map

from surefuse._torch import aliasing, nodes, streams
from surefuse._torch.rules import DECOMPOSED, Kind, rule_for

aten = torch.ops.aten

# How many of each one's first arguments are images or filters.
_CONVOLUTIONS = {aten.convolution.default: 2, aten.convolution_backward.default: 3}
_IMAGE_AXES = 4


def keep_between_convolutions(graph: fx.Graph) -> None:
    if any(map(_gains, graph.nodes)) and not streams.are_used(graph):
        _Relayout().run(graph)


class _Relayout:
    def __init__(self) -> None:
        self._changed: set[fx.Node] = set()  # these were contiguous
        self._copies: dict[tuple[fx.Node, torch.memory_format], fx.Node] = {}

    def run(self, graph: fx.Graph) -> None:
        for node in list(graph.nodes):
            changed = [each for each in node.all_input_nodes if each in self._changed]
            if _gains(node):
                for position in range(_CONVOLUTIONS[node.target]):
                    if not _is_channels_last((operand := node.args[position]).meta["val"]):
                        node.update_arg(position, self._copy(operand, torch.channels_last, node))
                self._change(node)
            elif changed and (aliasing.is_part(node) or _ignores_strides(node)):
                self._change(node)
            elif node.target not in (aten.sym_size.int, aten.sym_numel.default):
                for operand in changed:
                    node.replace_input_with(operand, self._copy(operand, torch.contiguous_format, node))

    def _change(self, node: fx.Node) -> None:
        old = node.meta["val"]
        if isinstance(old, (tuple, list)) or _is_only_contiguous(old):
            node.meta["val"] = tree_map(_relaid, old)
            self._changed.add(node)

    def _copy(self, source: fx.Node, layout: torch.memory_format, user: fx.Node) -> fx.Node:
        if (source, layout) not in self._copies:
            # An input has no pass or source line to pass on.
            model = user if source.op != "call_function" else source
            copy = nodes.add_before(model, aten.clone.default, source, memory_format=layout)
            if model is source:
                source.append(copy)
            self._copies[source, layout] = copy
        return self._copies[source, layout]


def _gains(node: fx.Node) -> bool:
    if node.target not in _CONVOLUTIONS:
        return False
    x = node.args[_CONVOLUTIONS[node.target] - 2].meta["val"]
    return x.ndim == _IMAGE_AXES and x.layout == torch.strided and _has_tensor_cores(x)


def _has_tensor_cores(x: torch.Tensor) -> bool:
    if not x.is_cuda or torch.version.hip or not torch.backends.cudnn.enabled:
        return False
    is_tf32 = x.dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32"
    return is_tf32 or x.dtype in (torch.float16, torch.bfloat16)


def _ignores_strides(node: fx.Node) -> bool:
    packet = getattr(node.target, "overloadpacket", None)
    rule = rule_for(node.target)
    is_ours = rule.kind in (Kind.ELEMENTWISE, Kind.RANDOM, Kind.OTHER) if rule else packet in DECOMPOSED
    if not is_ours or node.target in _CONVOLUTIONS:
        return False
    return not (aliasing.is_view(node) or node.target._schema.is_mutable or "strided" in str(packet))


def _has_order(x: torch.Tensor, slowest_first: tuple[int, ...]) -> bool:
    """Whether it is dense in that order at all sizes that it may have."""
    step: Any = 1
    for axis in reversed(slowest_first):
        if not (statically_known_true(x.shape[axis] == 1) or statically_known_true(x.stride(axis) == step)):
            return False
        step *= x.shape[axis]
    return True


def _is_channels_last(x: torch.Tensor) -> bool:
    return _has_order(x, (0, 2, 3, 1))


def _is_only_contiguous(x: Any) -> bool:
    is_image = isinstance(x, torch.Tensor) and x.ndim == _IMAGE_AXES
    return is_image and _has_order(x, (0, 1, 2, 3)) and not _is_channels_last(x)


def _relaid(x: Any) -> Any:
    if not _is_only_contiguous(x):
        return x
    with x.fake_mode:
        return torch.empty_like(x, memory_format=torch.channels_last)
