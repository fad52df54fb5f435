"""Replays a compiled graph from PyTorch's CUDA graph trees, so that it behaves as under Inductor.

A number that a kernel takes by value would be frozen into the capture. The trees record again for each new
integer. Other numbers reach a graph as 0-d tensors on the host, which a captured graph keeps on the GPU.
"""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext
from torch.utils._pytree import tree_leaves

from surefuse._torch import aliasing, effects, streams
from surefuse._torch.rules import rule_for

aten = torch.ops.aten

_log = logging.getLogger("surefuse")


@dataclass(frozen=True)
class Capture:
    device: torch.device
    is_backward: bool
    is_inference: bool
    host_scalars: tuple[int, ...]  # these three are positions among the inputs
    static: tuple[int, ...]  # their addresses do not change
    mutated: tuple[int, ...]
    stack_traces: tuple[str | None, ...]  # of the outputs
    placeholders: tuple[Any, ...]
    is_possible: bool  # if not, this is a backward graph whose forward one was captured


def plan_capture(
    module: fx.GraphModule, is_inference: bool, forward: Capture | None = None
) -> Capture | None:
    """For a backward graph, `forward` is what its forward one got."""
    from torch._dynamo.backends.cudagraphs import get_stack_traces
    from torch._inductor.cudagraph_utils import get_placeholder_info
    from torch._inductor.utils import count_tangents

    graph = module.graph
    gpus = {each.device for node in graph.nodes for each in _tensors(node) if each.is_cuda}
    if not gpus and not forward:
        return None
    obstacle = _obstacle(module, forward is not None) if len(gpus) == 1 else "it does not use exactly one GPU"
    if obstacle:
        _log.warning("Surefuse runs a graph without CUDA graphs, since %s", obstacle)
        if not forward:
            return None

    inputs = graph.find_nodes(op="placeholder")
    context = TracingContext.try_get()
    static: Sequence[int]
    if forward:
        static = range(count_tangents(module))
    else:
        static = context.fw_metadata.static_input_indices if context and context.fw_metadata else ()
    host_scalars = [
        i for i, node in enumerate(inputs) if any(each.is_cpu and not each.ndim for each in _tensors(node))
    ]
    mutated = {node.args[0] for node in graph.find_nodes(op="call_function", target=aten.copy_.default)}
    return Capture(
        device=forward.device if forward else gpus.pop(),
        is_backward=forward is not None,
        is_inference=is_inference,
        host_scalars=tuple(host_scalars),
        static=tuple(each for each in static if each not in host_scalars),
        mutated=tuple(i for i, node in enumerate(inputs) if node in mutated),
        stack_traces=tuple(get_stack_traces(module)),
        placeholders=tuple(get_placeholder_info(graph)),
        is_possible=not obstacle,
    )


def wrap(function: Callable[[list[Any]], Any], capture: Capture) -> Callable[[list[Any]], Any]:
    """The function must have been compiled with its host scalars on the GPU, if the capture is possible."""
    from torch._inductor import cudagraph_trees

    def run_after_captured_forward(arguments: list[Any]) -> Any:
        # The trees would otherwise wait for this pass, and keep the forward one's memory.
        if manager := cudagraph_trees.get_manager(capture.device.index, create_if_none_exists=False):
            manager.set_to_running_backward()
        for position in capture.host_scalars:
            arguments[position] = arguments[position].cpu()
        return function(arguments)

    if not capture.is_possible:
        return run_after_captured_forward
    replay = None

    def run(arguments: list[Any]) -> Any:
        nonlocal replay
        for position in capture.host_scalars:
            if (scalar := arguments[position]).is_cpu:  # a fill, since a copy would wait for the GPU
                arguments[position] = torch.full((), scalar.item(), dtype=scalar.dtype, device=capture.device)
        replay = replay or cudagraph_trees.cudagraphify_impl(
            function,
            arguments,
            capture.static,
            device_index=capture.device.index,
            is_backward=capture.is_backward,
            is_inference=capture.is_inference,
            stack_traces=list(capture.stack_traces),
            placeholders=capture.placeholders,
            mutated_input_idxs=capture.mutated,
        )
        return replay(arguments)

    return run


def reset() -> None:
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


def _tensors(node: fx.Node) -> list[torch.Tensor]:
    return [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor)]


def _obstacle(module: fx.GraphModule, is_backward: bool) -> str | None:
    from torch._inductor.utils import get_first_incompatible_cudagraph_node

    graph = module.graph
    if streams.are_used(graph):
        return "it uses several streams"
    if node := get_first_incompatible_cudagraph_node(module):
        return f"{effects.name_of(node)} cannot be captured"
    context = TracingContext.try_get()
    results = list(graph.output_node().args[0])
    if not is_backward and context and context.fw_metadata:
        results = results[: context.fw_metadata.num_forward]  # the rest is only saved
    for node in graph.nodes:
        if isinstance(node.meta.get("val"), (float, torch.SymFloat)) and node.op == "placeholder":
            return "it takes a float that changes"
        if effects.takes_token(node) or effects.higher_order_name(node) in ("cond", "while_loop"):
            return f"{effects.name_of(node)} needs the host on each run"
        if any(each.is_cpu for each in _tensors(node)) and (
            node in results or not _is_scalar_arithmetic(node)
        ):
            return f"{node.name} is on the CPU"
    return None


def _is_scalar_arithmetic(node: fx.Node) -> bool:
    is_spelled_out = node.op == "get_attr" and all(
        user.target is aten.lift_fresh_copy.default and user.meta["val"].itemsize > 1 for user in node.users
    )
    is_ours = (
        is_spelled_out
        or node.op == "placeholder"
        or aliasing.is_part(node)
        or rule_for(node.target) is not None
    )
    return is_ours and node.target is not aten.copy_.default and not any(each.ndim for each in _tensors(node))
