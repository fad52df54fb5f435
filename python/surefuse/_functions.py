"""A Python function for each one in the language's table. `_functions.pyi` has their signatures."""

import inspect
import keyword
from collections.abc import Callable
from typing import Any

from surefuse import _native
from surefuse._tracing import call_loosely


def _define(name: str, parameters: list[tuple[Any, ...]]) -> Callable[..., Any]:
    def function(*arguments: object, **keywords: object) -> Any:
        return call_loosely(name, *arguments, **keywords)

    function.__module__ = "surefuse"
    function.__name__ = function.__qualname__ = name
    vars(function)["__signature__"] = inspect.Signature([_parameter(*each) for each in parameters])
    return function


def _parameter(name: str, default: object = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)


# `and`, `or` and `not` are written as operators.
_FUNCTIONS = {
    name: _define(name, parameters)
    for name, parameters in _native.function_table().items()
    if not keyword.iskeyword(name)
}
__all__ = list(_FUNCTIONS)
globals().update(_FUNCTIONS)
