"""`surefuse.load`: a `.fuse` file as a Python function."""

import operator
import os
from collections.abc import Callable, Hashable
from typing import Any

from surefuse import _calls, _devices, _libraries, _native


def load(path: str | os.PathLike[str], *, math: str = "default", fma: bool = True) -> Callable[..., Any]:
    """Reads a program, and gives a function that runs it as `surefuse.jit` would.

    The function takes the inputs in order or by name, and by name any symbol that no shape determines. It
    returns the output, or a tuple if there are several.
    """
    program = _native.Program.load(os.fspath(path))
    executables = _devices.Executables(program, _devices.Numerics(math, fma))
    names = [parameter.name for parameter in program.inputs]
    pack = True if len(program.outputs) > 1 else None
    plain_table = _calls.new_table()
    tables: dict[Hashable, _native.CallTable] = {}

    def call_slowly(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        symbols = {name: operator.index(keywords.pop(name)) for name in program.symbols if name in keywords}
        call = _calls.Call(_in_order(names, arguments, keywords))
        key = call.library, *symbols.items()
        table = plain_table if call.is_native and not symbols else tables.setdefault(key, _calls.new_table())
        if (result := call.repeat(table)) is not NotImplemented:
            return result
        return call.run(table, call.recipe(executables, range(len(names)), symbols, pack), [])

    compiled = _calls.with_table(plain_table, call_slowly)
    compiled.__doc__ = program.text()
    return compiled


def _in_order(names: list[str], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    by_name = names[len(arguments) :]
    if len(arguments) > len(names) or set(keywords) != set(by_name):
        given = f"{len(arguments)} by position" + "".join(f", {name}" for name in keywords)
        raise TypeError(f"the program takes ({', '.join(names)}), but the call gives {given}")
    inputs = [_calls.plain(value) for value in (*arguments, *(keywords[name] for name in by_name))]
    for name, value in zip(names, inputs, strict=True):
        if not isinstance(value, (int, float)) and _libraries.library_of(value) is None:
            raise TypeError(f"input '{name}' must be a tensor or a number, not {type(value).__name__}")
    return inputs
