"""The entry point of `torch.compile(model, backend="surefuse")`."""

import dataclasses
import functools
import pickle
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from torch import fx
from torch._inductor import list_mode_options

from surefuse import _report
from surefuse._devices import Numerics
from surefuse._torch import (
    attention,
    autograd,
    batch,
    caching,
    composite_products,
    composites,
    cuda_graphs,
    mutators,
    products,
    selection,
    size_ranges,
    streams,
    translation,
)
from surefuse._torch.compiled_graph import CompiledGraph
from surefuse._torch.size_ranges import SizeRanges
from surefuse._torch.translation import Options, Translation

_OPTIONS = ("math", "fma", "strict", "cuda_graphs", "products", "precompile")
_MODES_WITH_CUDA_GRAPHS = ("reduce-overhead", "max-autotune")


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
    strict = _flag(options, "strict", False)
    wants_graphs = _flag(options, "cuda_graphs", mode in _MODES_WITH_CUDA_GRAPHS)
    choice = options.pop("products", "auto")
    if choice not in products.CHOICES:
        raise ValueError(f"products must be one of {', '.join(map(repr, products.CHOICES))}, not {choice!r}")
    ranges = size_ranges.of_inputs(module) if _flag(options, "precompile", False) else SizeRanges()
    numerics = Numerics(**options)
    common = Options(numerics, strict, choice, ranges=ranges)
    known = batch.Inputs.of(module, example_inputs)
    forward_capture = None

    def compile_forward(
        graph: fx.GraphModule, inputs: Sequence[Any], is_inference: bool = False
    ) -> CompiledGraph:
        nonlocal forward_capture
        forward_capture = cuda_graphs.plan_capture(graph, is_inference) if wants_graphs else None
        batch.mark_forward(graph, known)
        own = dataclasses.replace(common, is_inference=is_inference)
        return _compile_aten_graph(graph, inputs, options=own, capture=forward_capture)

    def compile_backward(graph: fx.GraphModule, inputs: Sequence[Any]) -> CompiledGraph:
        capture = forward_capture and cuda_graphs.plan_capture(graph, False, forward_capture)
        batch.mark_bodies(graph)
        return _compile_aten_graph(graph, inputs, options=common, is_backward=True, capture=capture)

    streams.keep_waits(module)
    policy = products.Policy(choice, numerics, is_backward=False)
    composites.replace(module, policy)
    with (
        mutators.slicing_from_the_base(),
        attention.traced_whole(policy),
        composite_products.traced_alike(policy),
        autograd.tangents_without_overlap(module),
    ):
        compiled: Callable[..., Any] = caching.compile_or_load(
            module,
            example_inputs,
            (numerics, strict, wants_graphs, choice, ranges, known),
            fw_compiler=compile_forward,
            bw_compiler=compile_backward,
            inference_compiler=functools.partial(compile_forward, is_inference=True),
            decompositions=autograd.decompositions(),
            partition_fn=functools.partial(autograd.split_forward_from_backward, policy, known),
            keep_inference_input_mutations=True,
        )
    return compiled


vars(compile_graph)["reset"] = cuda_graphs.reset  # for `torch.compiler.reset`


def _flag(options: dict[str, Any], name: str, default: bool) -> bool:
    value = options.pop(name, default)
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return value


def _compile_aten_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Options,
    is_backward: bool = False,
    capture: cuda_graphs.Capture | None = None,
) -> CompiledGraph:
    if capture and capture.is_possible:
        options = dataclasses.replace(options, scalar_device=capture.device)
    try:
        translated = translation.translate(module, options, is_backward)
    except Exception as error:
        if options.strict:
            raise
        _report.FALLBACKS.extend(selection.fallbacks_for(module.graph.nodes, error, is_backward))
        warnings.warn(f"Surefuse leaves a whole graph to PyTorch: {error!r}", stacklevel=1)
        translated = Translation(_Interpreted(module))
    return CompiledGraph(translated, is_backward, capture)


class _Interpreted:
    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module

    def __call__(self, arguments: list[Any]) -> Any:
        return fx.Interpreter(self._module).boxed_run(arguments)

    def __reduce__(self) -> NoReturn:
        """The next process tries again, and warns again."""
        raise pickle.PicklingError("all of it was left to PyTorch")
