"""From an ATen graph to the function that runs it: the list of passes."""

import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from surefuse import _native, _report
from surefuse._devices import Numerics
from surefuse._torch import (
    bincount,
    boundaries,
    channels_last,
    codegen,
    donation,
    duplicates,
    effects,
    mutators,
    nodes,
    norm_parts,
    ordering,
    precompiling,
    products,
    regions,
    reinplace,
    seeds,
    selection,
    sizes,
    streams,
    subgraphs,
)
from surefuse._torch.boundaries import Region
from surefuse._torch.compiled_region import CompiledRegion
from surefuse._torch.size_ranges import SizeRanges

aten = torch.ops.aten

# It empties the list of its arguments, so that each can be freed after its last use.
BoxedFunction = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Options:
    numerics: Numerics
    strict: bool
    products: str
    is_inference: bool = False
    scalar_device: torch.device | None = None  # where the host's 0-d tensors are kept instead
    ranges: SizeRanges = field(default_factory=SizeRanges)  # to compile for, ahead of the first call


@dataclass(frozen=True)
class Translation:
    function: BoxedFunction
    regions: Sequence[CompiledRegion] = ()
    bodies: Sequence["Translation"] = ()
    fallbacks: Sequence[_report.Fallback] = ()
    libraries: Sequence[_report.Fallback] = ()
    donated: Sequence[int] = ()  # the positions of the saved tensors that it may overwrite

    def __call__(self, arguments: list[Any]) -> Any:
        return self.function(arguments)

    def resume(self) -> None:
        """Does for a loaded one what `translate` does besides making it."""
        for body in self.bodies:
            body.resume()
        _report.FALLBACKS.extend(self.fallbacks)
        _report.LIBRARIES.extend(self.libraries)
        _report.REGIONS.extend(region.record for region in self.regions)
        for region in self.regions:
            precompiling.plan_calls(region, region.precompiled)
        precompiling.start_traced_call(self.regions)


def translate(
    module: fx.GraphModule, options: Options, is_backward: bool = False, is_body: bool = False
) -> Translation:
    start = time.perf_counter()
    graph = _own_copy(module, is_backward)
    norm_parts.split_norms(graph)  # in inference too, which must give the bits of training
    if options.is_inference:  # a graph for training has had this before it was split
        channels_last.keep_between_convolutions(graph)
    bincount.as_scatters(graph)
    donated = donation.take_donated_inputs(graph) if is_backward and not is_body else set()
    mutators.note_traced_offsets(graph)
    reinplace.update_inputs_in_place(graph, may_return_aliases=not is_backward and not is_body)

    own_time = time.perf_counter() - start
    bodies = subgraphs.compile_bodies(graph, module, lambda body: translate(body, options, is_backward, True))
    start = time.perf_counter() - own_time

    sources = sizes.find_sources(graph)
    operations, fallbacks, libraries = _select(graph, sources, options, is_backward)
    reinplace.overwrite_intermediates(graph, operations)
    selection.leave_uninitialized(operations)
    if is_backward:
        ordering.lower_peak(graph, operations)
    seeds.add_seeds(graph, operations)
    items = boundaries.find_boundaries(regions.cut(graph, operations, sources), operations, donated)

    compiled = {
        id(item): CompiledRegion(item, sources, options.numerics, options.strict)
        for item in items
        if isinstance(item, Region)
    }
    for region in compiled.values():
        precompiling.plan_ranges(region, options.ranges)
    precompiling.start_traced_call(list(compiled.values()))
    function = codegen.build_function(module, graph, items, compiled, bodies, sources, is_backward)
    for region in compiled.values():
        region.record.compile_seconds += (time.perf_counter() - start) / len(compiled)
        _report.REGIONS.append(region.record)
    taken = {node for item in items if isinstance(item, Region) for node in item.donated}
    positions = [i for i, node in enumerate(graph.find_nodes(op="placeholder")) if node in taken]
    return Translation(function, [*compiled.values()], [*bodies.values()], fallbacks, libraries, positions)


def _own_copy(module: fx.GraphModule, is_backward: bool) -> fx.Graph:
    """AOTAutograd keeps its graph, and may compile it again."""
    graph = fx.Graph(module)
    graph.output(graph.graph_copy(module.graph, {})).meta.update(module.graph.output_node().meta)
    effects.inline_control_dependencies(graph)
    _spell_out_constants(graph, module)
    # Each layer may make the same mask. A backward pass computes some values twice on purpose.
    has_waits = any(
        effects.has_effect(node) and node.target is not aten.copy_.default for node in graph.nodes
    )
    if is_backward or has_waits or streams.are_used(graph):
        return graph
    return duplicates.merged(graph)


def _spell_out_constants(graph: fx.Graph, module: fx.GraphModule) -> None:
    """A trace keeps `torch.tensor(0.5)` in memory, and copies it on each run."""
    for copy in graph.find_nodes(op="call_function", target=aten.lift_fresh_copy.default):
        source, value = copy.args[0], copy.meta["val"]
        if source.op != "get_attr" or value.ndim != 0 or value.itemsize == 1 or value.is_complex():
            continue
        with _disable_current_modes():
            number = operator.attrgetter(source.target)(module).item()
        nodes.replace(
            copy,
            nodes.add_before(copy, aten.full.default, [], number, dtype=value.dtype, device=value.device),
        )
        if not source.users:
            graph.erase_node(source)


def _select(
    graph: fx.Graph, sources: sizes.Sources, options: Options, is_backward: bool
) -> tuple[regions.Operations, list[_report.Fallback], list[_report.Fallback]]:
    policy = products.Policy(options.products, options.numerics, is_backward)
    operations, fallbacks, libraries = selection.select_operations(
        graph, sources, options.scalar_device, policy
    )
    _report.FALLBACKS.extend(fallbacks)
    _report.LIBRARIES.extend(libraries)
    if options.strict and fallbacks:
        listed = "".join(f"\n  {fallback}" for fallback in dict.fromkeys(fallbacks))
        raise _native.Error(f"strict is set, and these operators would be left to PyTorch:{listed}")
    return operations, fallbacks, libraries
