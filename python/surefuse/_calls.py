"""Runs programs on a caller's tensors, and teaches the binding to repeat such a call by itself."""

import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from surefuse import _devices, _libraries, _native
from surefuse._native import View

# None stands for the one result, and True for the tuple of results. A function is given that tuple.
Pack = Callable[[tuple[Any, ...]], object] | bool | None


def new_table() -> _native.CallTable:
    return _native.CallTable(_libraries.check)


def with_table(
    table: _native.CallTable, call: Callable[[tuple[Any, ...], dict[str, Any]], Any]
) -> Callable[..., Any]:
    """A function that leaves to `call` what the table cannot repeat."""
    run = table.run
    hidden = None

    def compiled(*arguments: Any, **keywords: Any) -> Any:
        nonlocal hidden
        if not keywords and (result := run(arguments, 0)) is not NotImplemented:
            return result
        # Inside a function under `torch.compile`, Dynamo would try to compile our compiler.
        if hidden is None and (disable := getattr(sys.modules.get("torch._dynamo"), "disable", None)):
            hidden = disable(call)
        return (hidden or call)(arguments, keywords)

    return compiled


def plain(value: object) -> object:
    """NumPy's scalars become Python's."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError(f"the integer {value} needs more than 64 bits")
    if isinstance(value, numbers.Real) and not isinstance(value, (int, float)):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value


class Call:
    """Arguments that are each a tensor, a number or None."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.arguments = arguments
        libraries = [_libraries.library_of(argument) for argument in arguments]
        tensors = [(library, tensor) for library, tensor in zip(libraries, arguments, strict=True) if library]
        for library, tensor in tensors:
            library.check(tensor)
        self.library = tensors[0][0] if tensors else _libraries.default_library()
        self.is_native = all(library.is_native for library, _ in tensors)
        self.place = _common_place(tensors)
        self._stream = self.library.stream(self.place)
        others = {library for library, _ in tensors} - {self.library}
        self._lenders = others if others and _libraries.is_gpu(self.place) else ()
        # As the compiler takes them, and as a table does.
        self.views = [
            library.view(argument, self._stream) if library else argument
            for library, argument in zip(libraries, arguments, strict=True)
        ]
        self._objects = tuple(arguments if self.is_native else self.views)

    def repeat(self, table: _native.CallTable) -> Any:
        """`NotImplemented`, unless the table has seen a call like this one."""
        result = table.run(self._objects, self._stream)
        return result if result is NotImplemented else self._launched(result)

    def recipe(
        self, executables: _devices.Executables, inputs: Sequence[int], symbols: Mapping[str, int], pack: Pack
    ) -> _native.Recipe:
        """Raises an `Error` if the arguments at the positions `inputs` do not suit the program."""
        executable = executables.on(self.place)
        types = executable.output_types([self.views[position] for position in inputs], symbols)
        layouts = [View(dtype, shape, []) for dtype, shape in types]
        return _native.Recipe(
            executable,
            inputs,
            [(self.library.allocator(layout, self.place), layout) for layout in layouts],
            symbols,
            pack if self.library.is_native else _adopting(self.library, self.place, pack),
            self.library.workspace_allocator(self.place),
            self.library.torch_gpu(self.place),
        )

    def run(self, table: _native.CallTable, recipe: _native.Recipe, pinned: Sequence[int]) -> Any:
        """The table keeps the recipe for calls in which the numbers at `pinned` have these very values."""
        return self._launched(table.add_and_run(self._objects, recipe, pinned, self._stream))

    def _launched(self, result: Any) -> Any:
        for library in self._lenders:
            library.wait_for(self.library, self.place)
        return result


def _common_place(tensors: list[tuple[_libraries.Library, Any]]) -> _devices.Place:
    places = [library.place(tensor) for library, tensor in tensors]
    names = sorted({_devices.name_of(place) for place in places})
    if len(names) > 1:
        raise _native.Error(f"all tensors must be on one device, but these are on {' and '.join(names)}")
    return places[0] if places else _devices.HOST


def _adopting(library: _libraries.Library, place: _devices.Place, pack: Pack) -> Pack:
    def finish(views: tuple[Any, ...]) -> object:
        results = library.adopt(views, place)
        return pack(results) if callable(pack) else results if pack else results[0]

    return finish
