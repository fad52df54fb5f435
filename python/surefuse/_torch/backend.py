"""The entry point of `torch.compile(model, backend="surefuse")`."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._inductor import list_mode_options

from surefuse import _report
from surefuse._devices import Numerics
from surefuse._torch import autograd, composites, cuda_graphs, selection, streams, translation
from surefuse._torch.translation import BoxedFunction, Options

_OPTIONS = ("math", "fma", "strict", "cuda_graphs")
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
    numerics = Numerics(**options)
    compiler = functools.partial(_compile_aten_graph, options=Options(numerics, strict))
    forward_capture = None

    def compile_forward(
        graph: fx.GraphModule, inputs: Sequence[Any], is_inference: bool = False
    ) -> BoxedFunction:
        nonlocal forward_capture
        forward_capture = cuda_graphs.plan_capture(graph, is_inference) if wants_graphs else None
        return compiler(graph, inputs, capture=forward_capture)

    def compile_backward(graph: fx.GraphModule, inputs: Sequence[Any]) -> BoxedFunction:
        capture = forward_capture and cuda_graphs.plan_capture(graph, False, forward_capture)
        return compiler(graph, inputs, is_backward=True, capture=capture)

    streams.keep_waits(module)
    composites.replace(module, numerics.portable)
    backend = aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=compile_backward,
        inference_compiler=functools.partial(compile_forward, is_inference=True),
        decompositions=autograd.decompositions(),
        partition_fn=autograd.split_forward_from_backward,
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = backend(module, example_inputs)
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
) -> BoxedFunction:
    if capture and capture.is_possible:
        options = dataclasses.replace(options, scalar_device=capture.device)
    try:
        function = translation.translate(module, options, is_backward)
    except Exception as error:
        if options.strict:
            raise
        _report.FALLBACKS.extend(selection.fallbacks_for(module.graph.nodes, error))
        warnings.warn(f"Surefuse leaves a whole graph to PyTorch: {error!r}", stacklevel=1)
        function = functools.partial(_interpret, module)
    if capture:
        function = cuda_graphs.wrap(function, capture)

    def without_autocast(arguments: list[Any]) -> Any:
        """The graph has its casts. AOTAutograd sees to this only if autocast was on while it traced."""
        with torch._C._DisableAutocast():
            return function(arguments)

    boxed = without_autocast if is_backward else function
    vars(boxed)["_boxed_call"] = True
    return boxed


def _interpret(module: fx.GraphModule, arguments: list[Any]) -> Any:
    return fx.Interpreter(module).boxed_run(arguments)
