"""Under TRITON_INTERPRET, `triton.jit` makes functions that never compile. This replaces them."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import triton


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if triton.knobs.runtime.interpret:
            stack.enter_context(triton.knobs.runtime.scope())
            triton.knobs.runtime.interpret = False
        if interpreter := sys.modules.get("triton.runtime.interpreter"):
            kind = interpreter.InterpretedFunction
            stack.enter_context(mock.patch.object(kind, "run", _run_compiled))
            # A kernel finds what it calls in modules, and `x.sum()` and its like in the class of tensors.
            for module in list(sys.modules.values()):
                for name, function in list(getattr(module, "__dict__", {}).items()):
                    if type(function) is not kind:
                        continue
                    stack.enter_context(mock.patch.object(module, name, _compiled(function)))
                    if module is triton.language.standard and hasattr(triton.language.tensor, name):
                        stack.enter_context(
                            mock.patch.object(triton.language.tensor, name, _compiled(function))
                        )
        yield


@functools.cache
def _compiled(function: Any) -> Any:
    return triton.JITFunction(function.fn, **function.kwargs)


def _run_compiled(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return _compiled(function).run(*arguments, **keywords)
