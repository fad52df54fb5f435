"""Marks the nodes whose operands may not have the batch first.

The planner takes the first axis of a program's inputs for the batch, and leaves the order of a reduction over
it free. That holds for what the user passes, but not for what an earlier graph hands over. Nor can
it see that a later graph will apply a sum to other rows.
"""

import inspect
import itertools
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import GradAOTOutput, PlainAOTInput

aten = torch.ops.aten

_MARK = "batch_may_have_moved"
_PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default, aten.mv.default}


@dataclass(frozen=True)
class Inputs:
    """What is known of the inputs of one of Dynamo's graphs."""

    is_whole_call: bool  # it takes the user's own inputs, and no graph break follows it
    parameters: tuple[int, ...]  # their positions
    leaves: tuple[int, ...]  # the positions of the leaves that require gradients

    @staticmethod
    def of(module: fx.GraphModule, examples: Sequence[Any]) -> "Inputs":
        parameters = (i for i, each in enumerate(examples) if isinstance(each, torch.nn.Parameter))
        leaves = (
            i
            for i, each in enumerate(examples)
            if isinstance(each, torch.Tensor) and each.requires_grad and each.is_leaf
        )
        return Inputs(_is_first_graph() and not _ends_at_break(module), tuple(parameters), tuple(leaves))


def may_have_moved(node: fx.Node) -> bool:
    return bool(node.meta.get(_MARK))


def mark_forward(module: fx.GraphModule, inputs: Inputs) -> None:
    """A sum down a weight is not over the batch either, so parameters and factors of products are marked."""
    nodes = module.graph.nodes
    is_trusted = inputs.is_whole_call and not inputs.parameters
    marked = _ancestors(each for each in nodes if each.target in _PRODUCTS) if is_trusted else nodes
    for node in marked:
        node.meta[_MARK] = True
    mark_bodies(module)


def mark_bodies(module: fx.GraphModule) -> None:
    """The operands of a body, such as a branch of `torch.cond`, are never the user's own."""
    for each in module.modules():
        if each is not module and isinstance(each, fx.GraphModule):
            for node in each.graph.nodes:
                node.meta[_MARK] = True


def mark_backward(joint: fx.Graph, inputs: Inputs) -> None:
    """What reaches only the gradients of parameters has no batch to keep.

    Without parameters, any input may be a weight. The batch is then taken to stay first, unless the forward
    pass exchanges a first axis for another.
    """
    output = joint.output_node()
    if "desc" not in output.meta:  # a body
        return
    results = [*zip(output.args[0], map(_differentiated, output.meta["desc"]), strict=True)]
    forward = _ancestors(node for node, source in results if source is None)
    if inputs.is_whole_call and not inputs.parameters and not any(map(_exchanges_first_axis, forward)):
        return
    parameters = set(map(PlainAOTInput, inputs.parameters))
    for node in _ancestors(node for node, source in results if source not in parameters):
        node.meta[_MARK] = True


def _ends_at_break(module: fx.GraphModule) -> bool:
    """A graph that Dynamo did not make has no reason."""
    reason = getattr(module, "compile_subgraph_reason", None)
    return reason is not None and bool(reason.graph_break)


def _is_first_graph() -> bool:
    """Whether nothing has run between the call of the compiled function and Dynamo's work on this graph.

    After a graph break, the frame that broke is still on the stack.
    """
    frames = reversed([frame for frame, _ in traceback.walk_stack(inspect.currentframe())])
    inside = itertools.dropwhile(lambda frame: not _is_entry(frame), frames)
    modules = [_module_of(frame) for frame in inside if not _only_passes_on(frame)]
    is_cut_into_buckets = "torch._dynamo.backends.distributed" in modules
    return not modules or (modules[0] == "torch._dynamo.convert_frame" and not is_cut_into_buckets)


def _module_of(frame: FrameType) -> Any:
    return frame.f_globals.get("__name__")


def _is_entry(frame: FrameType) -> bool:
    return _only_passes_on(frame) and frame.f_code.co_name == "compile_wrapper"


def _only_passes_on(frame: FrameType) -> bool:
    """Not all of PyTorch's frames do: those of `Sequential` and of hooks call one function after another."""
    if _module_of(frame) == "torch.nn.modules.module":
        return frame.f_code.co_name.endswith("_call_impl")
    return bool(_module_of(frame) == "torch._dynamo.eval_frame")


def _differentiated(role: Any) -> Any:
    """The input whose gradient an output is, or is a part of in a subclass of tensor."""
    while hasattr(role, "base"):
        role = role.base
    return role.grad_of if isinstance(role, GradAOTOutput) else None


def _ancestors(results: Iterable[Any]) -> set[fx.Node]:
    waiting = [each for each in results if isinstance(each, fx.Node)]
    found = set(waiting)
    while waiting:
        new = set(waiting.pop().all_input_nodes) - found
        found |= new
        waiting += new
    return found


def _exchanges_first_axis(node: fx.Node) -> bool:
    if node.target not in (aten.t.default, aten.transpose.int, aten.permute.default):
        return False
    if (rank := node.meta["val"].ndim) < 2:
        return False
    if node.target is aten.permute.default:
        return bool(node.args[1][0] % rank != 0)
    return node.target is aten.t.default or any(axis % rank == 0 for axis in node.args[1:])
