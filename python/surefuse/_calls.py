"""Runs programs on a caller's tensors, and teaches the binding to repeat such a call by itself."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from surefuse import _devices, _libraries, _native
from surefuse._native import View

# None stands for the one result, and True for the tuple of results. A function is given that tuple.
Pack = Callable[[tuple[Any, ...]], object] | bool | None


def new_table() -> _native.CallTable:
    return _native.CallTable(_libraries.refuse_gradients)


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
        libraries = [_libraries.library_of(argument) for argument in arguments]
        tensors = [(library, tensor) for library, tensor in zip(libraries, arguments, strict=True) if library]
        self.library = tensors[0][0] if tensors else _libraries.default_library()
        self.is_native = all(library.is_native for library, _ in tensors)
        self.place = _common_place(tensors)
        self._stream = self.library.stream(self.place)
        if self.library.torch_gpu(self.place) and not self.is_native:
            self._stream = self.library.module.cuda.current_stream(self.place[1]).cuda_stream
        # As the compiler takes them, and as a table does.
        self.views = [
            library.view(argument, self._stream) if library else argument
            for library, argument in zip(libraries, arguments, strict=True)
        ]
        self._objects = tuple(
            argument if library and library.is_native else view
            for library, argument, view in zip(libraries, arguments, self.views, strict=True)
        )

    def repeat(self, table: _native.CallTable) -> Any:
        """`NotImplemented`, unless the table has seen a call like this one."""
        return table.run(self._objects, self._stream)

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
        return table.add_and_run(self._objects, recipe, pinned, self._stream)


def _common_place(tensors: list[tuple[_libraries.Library, Any]]) -> _devices.Place:
    places = [
        library.view(tensor, 0).device if library.is_native else _libraries.place_of(tensor)
        for library, tensor in tensors
    ]
    names = sorted({_devices.name_of(place) for place in places})
    if len(names) > 1:
        raise _native.Error(f"all tensors must be on one device, but these are on {' and '.join(names)}")
    return places[0] if places else _devices.HOST


def _adopting(library: _libraries.Library, place: _devices.Place, pack: Pack) -> Pack:
    def finish(views: tuple[Any, ...]) -> object:
        results = library.adopt(views, place)
        return pack(results) if callable(pack) else results if pack else results[0]

    return finish
