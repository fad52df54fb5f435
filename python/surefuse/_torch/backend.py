"""The entry point of `torch.compile(model, backend="surefuse")`."""

import functools
import pickle
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from torch import fx
from torch._inductor import list_mode_options

from surefuse import _report
from surefuse._devices import Numerics
from surefuse._torch import autograd, caching, composites, selection, streams, translation
from surefuse._torch.compiled_graph import CompiledGraph
from surefuse._torch.translation import Options, Translation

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
    compiler = functools.partial(_compile_aten_graph, options=Options(numerics, strict))
    streams.keep_waits(module)
    composites.replace(module, numerics.portable)
    compiled: Callable[..., Any] = caching.compile_or_load(
        module,
        example_inputs,
        (numerics, strict),
        fw_compiler=compiler,
        bw_compiler=functools.partial(compiler, is_backward=True),
        inference_compiler=compiler,
        decompositions=autograd.decompositions(),
        partition_fn=autograd.split_forward_from_backward,
        keep_inference_input_mutations=True,
    )
    return compiled


def _compile_aten_graph(
    module: fx.GraphModule, example_inputs: Sequence[Any], *, options: Options, is_backward: bool = False
) -> CompiledGraph:
    try:
        translated = translation.translate(module, options, is_backward)
    except Exception as error:
        if options.strict:
            raise
        _report.FALLBACKS.extend(selection.fallbacks_for(module.graph.nodes, error))
        warnings.warn(f"Surefuse leaves a whole graph to PyTorch: {error!r}", stacklevel=1)
        translated = Translation(_Interpreted(module))
    return CompiledGraph(translated, is_backward)


class _Interpreted:
    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module

    def __call__(self, arguments: list[Any]) -> Any:
        return fx.Interpreter(self._module).boxed_run(arguments)

    def __reduce__(self) -> NoReturn:
        """The next process tries again, and warns again."""
        raise pickle.PicklingError("all of it was left to PyTorch")
