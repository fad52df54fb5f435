"""The entry point of `torch.compile(model, backend="surefuse")`."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd

from surefuse import _native, _report
from surefuse._devices import Numerics
from surefuse._torch import autograd, donation, partition, rewrite, selection, sizes

_OPTIONS = ("math", "fma", "strict")


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    options = dict(options or {})
    if mode is not None:
        raise ValueError(f"mode={mode!r} is for Inductor; Surefuse takes the options {', '.join(_OPTIONS)}")
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise ValueError(f"Surefuse has no option {unknown[0]!r}; its options are {', '.join(_OPTIONS)}")
    strict = options.pop("strict", False)
    if not isinstance(strict, bool):
        raise ValueError(f"strict must be True or False, not {strict!r}")
    compiler = functools.partial(_compile_aten_graph, numerics=Numerics(**options), strict=strict)
    backend = aot_autograd(
        fw_compiler=compiler,
        bw_compiler=functools.partial(compiler, is_backward=True),
        decompositions=autograd.decompositions(),
        partition_fn=autograd.split_forward_from_backward,
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = backend(module, example_inputs)
    return compiled


def _compile_aten_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    numerics: Numerics,
    strict: bool,
    is_backward: bool = False,
) -> Callable[[list[Any]], Any]:
    start = time.perf_counter()
    graph = fx.Graph()  # AOTAutograd keeps its own, and may compile it again
    graph.output(graph.graph_copy(module.graph, {}))

    sources = sizes.find_sources(graph)
    operations, fallbacks = selection.select_operations(graph, sources)
    _report.FALLBACKS.extend(fallbacks)
    if strict and fallbacks:
        listed = "".join(f"\n  {fallback}" for fallback in dict.fromkeys(fallbacks))
        raise _native.Error(f"strict is set, and these operators would be left to PyTorch:{listed}")
    rewrite.add_seeds(graph, operations)
    schedule = partition.schedule(graph, operations, sources)
    if is_backward:
        groups = [item for item in schedule if isinstance(item, partition.Group)]
        donation.overwrite_donated(donation.donated_inputs(graph), groups)
    function, regions = rewrite.build_function(module, graph, schedule, sources, numerics)

    for region in regions:
        region.compile_seconds += (time.perf_counter() - start) / len(regions)
    _report.REGIONS.extend(regions)
    return function
