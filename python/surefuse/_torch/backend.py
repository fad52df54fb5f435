"""The entry point of `torch.compile(model, backend="surefuse")`."""

import functools
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._inductor import list_mode_options

from surefuse import _native, _report
from surefuse._devices import Numerics
from surefuse._torch import (
    autograd,
    composites,
    donation,
    effects,
    group_norm,
    partition,
    rewrite,
    selection,
    sizes,
    streams,
)

_OPTIONS = ("math", "fma", "strict")


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    **ignored: Any,  # such as `name`, and whatever a later PyTorch passes
) -> Callable[..., Any]:
    options = dict(options or {})
    if mode is not None and mode not in list_mode_options():
        raise ValueError(f"there is no mode {mode!r}; the modes are {', '.join(list_mode_options())}")
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise ValueError(f"Surefuse has no option {unknown[0]!r}; its options are {', '.join(_OPTIONS)}")
    strict = options.pop("strict", False)
    if not isinstance(strict, bool):
        raise ValueError(f"strict must be True or False, not {strict!r}")
    numerics = Numerics(**options)
    compiler = functools.partial(_compile_aten_graph, numerics=numerics, strict=strict)
    streams.keep_waits(module)
    composites.replace(module, numerics.portable)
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
    try:
        function = _translate(module, numerics, strict, is_backward)
    except Exception as error:
        if strict:
            raise
        _report.FALLBACKS.extend(selection.fallbacks_for(module.graph.nodes, error))
        warnings.warn(f"Surefuse leaves a whole graph to PyTorch: {error!r}", stacklevel=1)
        function = functools.partial(_interpret, module)

    def without_autocast(arguments: list[Any]) -> Any:
        """The graph has its casts. AOTAutograd sees to this only if autocast was on while it traced."""
        with torch._C._DisableAutocast():
            return function(arguments)

    boxed = without_autocast if is_backward else function
    vars(boxed)["_boxed_call"] = True
    return boxed


def _interpret(module: fx.GraphModule, arguments: list[Any]) -> Any:
    return fx.Interpreter(module).boxed_run(arguments)


def _translate(
    module: fx.GraphModule, numerics: Numerics, strict: bool, is_backward: bool
) -> Callable[[list[Any]], Any]:
    start = time.perf_counter()
    graph = fx.Graph(module)  # AOTAutograd keeps its own, and may compile it again
    graph.output(graph.graph_copy(module.graph, {}))
    effects.inline_control_dependencies(graph)
    group_norm.save_statistics_in_f32(graph)  # in inference too, which must give the bits of training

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
    function, regions = rewrite.build_function(
        module, graph, schedule, sources, numerics, strict=strict, is_backward=is_backward
    )

    for region in regions:
        region.compile_seconds += (time.perf_counter() - start) / len(regions)
    _report.REGIONS.extend(regions)
    return function
