"""Keeps compiled graphs in AOTAutograd's cache, which also serves cache artifacts and `aot_compile`."""

import contextlib
import functools
import os
import uuid
import zlib
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._dynamo.aot_compile_types import BundledAOTAutogradSerializableCallable
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as aot_config
from torch._functorch._aot_autograd import autograd_cache
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler
from torch._guards import TracingContext
from torch._inductor import codecache
from torch._inductor import config as inductor_config
from torch._inductor.output_code import OutputCode

from surefuse import _native
from surefuse._torch import cache_keys, composites, pickling
from surefuse._torch.compiled_graph import CompiledGraph

FORMAT_VERSION = 1

Compiler = Callable[[fx.GraphModule, Sequence[Any]], CompiledGraph]

# Those of the graph that is being looked up, whose source may have moved since its entry was written.
_current_lines: ContextVar[list[str]] = ContextVar("lines")


def compile_or_load(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    options: object,
    *,
    fw_compiler: Compiler,
    bw_compiler: Compiler,
    inference_compiler: Compiler,
    **settings: Any,
) -> Any:
    """As `aot_autograd`. The `repr` of `options` must show all that the compilers' results depend on."""
    is_ahead_of_time = aot_config.force_autograd_cache
    # The saved file is a copy of an entry, which must be made even for a graph that has no key.
    key = uuid.uuid4().hex if is_ahead_of_time else _is_enabled() and cache_keys.key_of(module, options)
    if not key:
        settings.update(
            fw_compiler=fw_compiler, bw_compiler=bw_compiler, inference_compiler=inference_compiler
        )
        return aot_autograd(**settings)(module, inputs)

    lines = cache_keys.source_lines(module)
    has_returned = False

    def forward(compiler: Compiler, graph: fx.GraphModule, inputs: Sequence[Any]) -> _Entry:
        return _Entry(compiler(graph, inputs), lines, len(TracingContext.get().fw_metadata.tokens))

    def backward(graph: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        entry = _Entry(bw_compiler(graph, inputs), lines)
        return _bundling_until_called(entry) if has_returned else entry

    serializable = functools.partial(SerializableAOTDispatchCompiler, _Entry)
    backend = aot_autograd(
        fw_compiler=serializable(functools.partial(forward, fw_compiler)),
        bw_compiler=serializable(backward),
        inference_compiler=serializable(functools.partial(forward, inference_compiler)),
        **settings,
    )
    ours = {f"{each.__module__}.{each.__name__}": "" for each in composites.REPLACEMENTS}
    with contextlib.ExitStack() as stack:
        stack.callback(_current_lines.reset, _current_lines.set(lines))
        stack.enter_context(aot_config.patch(bundled_autograd_cache=True))
        stack.enter_context(
            torch.compiler.config.patch(cache_key_tag=torch.compiler.config.cache_key_tag + key)
        )
        cacheable = {**inductor_config.unsafe_marked_cacheable_functions, **ours}
        stack.enter_context(inductor_config.patch(unsafe_marked_cacheable_functions=cacheable))
        # The key would take seconds to import Inductor's code generators, only to ask for their options.
        # Without those, it is also the same whether or not this process has run Inductor.
        stack.enter_context(mock.patch.object(codecache, "init_backend_registration", create=True))
        for options_by_device in ("custom_backend_passes", "custom_backend_codegen_configs"):
            stack.enter_context(mock.patch.object(codecache, options_by_device, {}, create=True))
        compiled = backend(module, inputs)
    has_returned = True
    return BundledAOTAutogradSerializableCallable(compiled) if is_ahead_of_time else compiled


def _is_enabled() -> bool:
    is_on = (
        autograd_cache.should_use_local_autograd_cache() or autograd_cache.should_use_remote_autograd_cache()
    )
    return is_on and os.environ.get("SUREFUSE_CACHE") != "off"


def _bundling_until_called(backward: "_Entry") -> Callable[[list[Any]], Any]:
    """A late backward pass is saved between its compilation and its call, when our settings are gone."""
    bundling = contextlib.ExitStack()
    bundling.enter_context(aot_config.patch(bundled_autograd_cache=True))

    @functools.wraps(backward)
    def run(arguments: list[Any]) -> Any:
        bundling.close()
        return backward(arguments)

    return run


class _Entry(OutputCode):  # type: ignore[misc]
    """A compiled graph as AOTAutograd calls, saves and loads it."""

    def __init__(
        self, graph: CompiledGraph | None, lines: list[str], tokens: int = 0, data: bytes = b""
    ) -> None:
        self._boxed_call = True
        self._graph = graph
        self._run: Any = graph and graph.run
        self._lines = lines
        self._tokens = tokens
        self._data = data

    def __call__(self, arguments: list[Any]) -> Any:
        return self._run(arguments)

    def __copy__(self) -> "_Entry":
        return _Entry(self._graph, self._lines, self._tokens, self._data)

    def __reduce__(self) -> tuple[Any, ...]:
        contents = (cache_keys.build(), self._lines, self._tokens, self._data, zlib.crc32(self._data))
        return read_entry, (FORMAT_VERSION, *contents)

    def prepare_for_serialization(self) -> None:
        try:
            self._data = self._data or pickling.dumps(self._graph, self._lines)
        except Exception as error:
            raise autograd_cache.BypassAOTAutogradCache(
                f"Surefuse cannot save this graph: {error}"
            ) from error

    def post_compile(self, *unused: object) -> None:
        """Is called only for the entry that was chosen."""
        graph: CompiledGraph = pickling.loads(self._data, _current_lines.get(self._lines))
        graph.resume()
        self._run = functools.partial(_with_tokens, graph.run, self._tokens) if self._tokens else graph.run


def _with_tokens(function: Callable[[list[Any]], Any], count: int, arguments: list[Any]) -> Any:
    """AOTAutograd passes the tokens that order effects to a traced graph, but not to a loaded one."""
    arguments[:0] = [None] * count
    return function(arguments)[count:]


def read_entry(version: int, *contents: Any) -> _Entry:
    """Saved files call this by name, so every release must have it. For the cache, an error is a miss."""
    advice = "compile the function and save it again"
    if version != FORMAT_VERSION:
        raise _native.Error(f"the saved graph has format {version}, and not {FORMAT_VERSION}: {advice}")
    build, lines, tokens, data, checksum = contents
    if build != cache_keys.build():
        raise _native.Error(f"the graph was saved by {build}, and this is {cache_keys.build()}: {advice}")
    if zlib.crc32(data) != checksum:
        raise _native.Error(f"the saved graph is damaged: {advice}")
    return _Entry(None, lines, tokens, data)
