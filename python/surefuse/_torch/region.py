"""A region at run time: works out once what a call with certain sizes needs, and leaves it to the binding."""

import contextlib
import functools
import re
import time
import warnings
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import fx

from surefuse import _devices, _dtypes, _libraries, _native, _report, _tracing
from surefuse._native import View
from surefuse._torch import interpreter, selection, sizes
from surefuse._torch.lowering import Writer
from surefuse._torch.operations import Slot
from surefuse._torch.partition import Group
from surefuse._torch.rules import Kind
from surefuse._torch.sizes import Values
from surefuse._torch.specialization import SizeUses, Specialization

_MOST_OPERATORS_IN_NAME = 3
_LAUNCH_ERROR = re.compile(r" in kernel |cannot launch|needs \d+ blocks")

# Equal layers give equal programs, and share one.
_PROGRAMS: "weakref.WeakValueDictionary[tuple[str, _devices.Numerics], _devices.Executables]" = (
    weakref.WeakValueDictionary()
)


@dataclass(frozen=True)
class _Variant:
    """The region's program, for the calls that fit one specialization."""

    executables: _devices.Executables
    inputs: list[int]  # positions among the arguments
    symbols: dict[str, sympy.Expr]

    def symbol_values(self, values: Values) -> dict[str, int]:
        return {name: sizes.evaluate(size, values) for name, size in self.symbols.items()}


class Region:
    def __init__(
        self, group: Group, sources: sizes.Sources, numerics: _devices.Numerics, strict: bool
    ) -> None:
        self._group = group
        self._numerics = numerics
        self._table = _native.CallTable(None)
        self._strict = strict
        self._variants: dict[Specialization, _Variant] = {}
        self._left_to_pytorch: set[Hashable] = set()  # signatures of calls
        self._library = _libraries.library_for(_libraries.Torch, torch)
        gpu = _devices.ROCM if torch.version.hip else _devices.CUDA
        self._place = _devices.HOST if group.device.type == "cpu" else (gpu, group.device.index)

        operations = group.operations.values()
        self._tensors: dict[fx.Node, Slot] = {
            operand: slot
            for operation in operations
            for operand, slot in operation.operands.items()
            if operand not in group.operations
        }
        viewers = [operation for _, operation in group.views.values()]
        self._sizes = SizeUses.union(each.sizes for each in (*operations, *viewers))
        self._symbols = sorted(self._sizes.symbols, key=str)
        extents = {extent for slot in self._tensors.values() for extent in slot.shape}
        self._passed = {symbol: sources[symbol] for symbol in self._symbols if symbol not in extents}
        numbers = [number for operation in operations for number in operation.numbers]
        self.arguments = list(dict.fromkeys([*self._tensors, *self._passed.values(), *numbers]))
        self._positions = {node: position for position, node in enumerate(self.arguments)}

        computed = [
            node for node, each in group.operations.items() if each.kind not in (Kind.VIEW, Kind.PART)
        ]
        stems = dict.fromkeys(node.target.overloadpacket.__name__.strip("_") for node in computed)
        name = "_".join(sorted(stems, key=len, reverse=True)[:_MOST_OPERATORS_IN_NAME])
        own = tuple(str(node.target) for node in computed if node not in group.repeats)
        self.record = _report.Region(name, str(group.device), own)

    def takes_by_value(self, node: fx.Node) -> bool:
        """Whether it is a 0-d tensor on the host, which a kernel on a GPU takes as a number."""
        return node in self._tensors and self._tensors[node].device != self._group.device

    def as_function(self) -> Callable[..., Any]:
        """Takes `arguments`. Gives the one output, or a tuple of several."""
        run, first_run = self._table.run, self._first_run

        def region(*arguments: Any) -> Any:
            result = run(arguments, 0)
            return first_run(arguments) if result is NotImplemented else result

        region.__name__ = region.__qualname__ = self.record.name
        return region

    def _first_run(self, arguments: tuple[Any, ...]) -> Any:
        values = self._values(arguments)
        tensors = (each for each in arguments if isinstance(each, torch.Tensor))
        signature = (*values.values(), *((each.dtype, each.shape, each.stride()) for each in tensors))
        if signature in self._left_to_pytorch:
            return self._run_in_pytorch(arguments, values)

        start, variant = time.perf_counter(), None
        try:
            variant = self._variant(arguments, values)
            return self._add_and_run(variant, arguments, values)
        except Exception as error:
            if variant and not _is_failure_to_build(error):
                raise
            result = self._fall_back(arguments, values, error)
            self._left_to_pytorch.add(signature)
            return result
        finally:
            self.record.compile_seconds += time.perf_counter() - start

    def _fall_back(self, arguments: tuple[Any, ...], values: Values, error: Exception) -> Any:
        if self._strict:
            raise _native.Error(f"strict is set, and {self.record.name} would be left to PyTorch: {error}")
        result = self._run_in_pytorch(arguments, values)  # which raises if the arguments are at fault
        if not self._left_to_pytorch:
            _report.FALLBACKS.extend(selection.fallbacks_for(self._group.operations, error))
            warnings.warn(f"Surefuse leaves {self.record.name} to PyTorch: {error}", stacklevel=1)
        return result

    @functools.cached_property
    def _in_pytorch(self) -> Callable[..., tuple[Any, ...]]:
        return interpreter.in_pytorch(list(self._group.operations), self.arguments, self._group.outputs)

    def _run_in_pytorch(self, arguments: tuple[Any, ...], values: Values) -> Any:
        tensors = (
            torch.tensor(each, dtype=node.meta["val"].dtype, device="cpu")
            if self.takes_by_value(node)
            else each
            for node, each in zip(self.arguments, arguments, strict=True)
        )
        results = dict(zip(self._group.outputs, self._in_pytorch(*tensors), strict=True))
        for node, (_, viewer) in self._group.views.items():
            layout = _layout(self._group.operations[node].result, values)
            view = self._library.allocator(_layout(viewer.result, values), self._place)()
            torch.as_strided(view, layout.shape, layout.strides).copy_(results[node])
            results[node] = view
        return tuple(results.values()) if len(results) > 1 else results.popitem()[1]

    def _add_and_run(self, variant: _Variant, arguments: tuple[Any, ...], values: Values) -> Any:
        recipe = _native.Recipe(
            variant.executables.on(self._place),
            variant.inputs,
            [self._output(node, values) for node in self._group.outputs],
            variant.symbol_values(values),
            True if len(self._group.outputs) > 1 else None,
            self._library.workspace_allocator(self._place),
            self._library.torch_gpu(self._place),
        )
        pinned = [self._positions[source] for source in self._passed.values()]
        return self._table.add_and_run(arguments, recipe, pinned, 0)

    def _values(self, arguments: tuple[Any, ...]) -> Values:
        values = {symbol: arguments[self._positions[source]] for symbol, source in self._passed.items()}
        for node, slot in self._tensors.items():
            if slot.shape:
                values.update(zip(slot.shape, arguments[self._positions[node]].shape, strict=True))
        return {symbol: sympy.Integer(values[symbol]) for symbol in self._symbols}

    def _variant(self, arguments: tuple[Any, ...], values: Values) -> _Variant:
        """The most general program whose conditions on sizes the call meets."""
        *general, static = dict.fromkeys(self._sizes.specializations(values))
        for specialization in general:
            with contextlib.suppress(_native.Error):
                return self._checked_variant(specialization, arguments, values)
        return self._checked_variant(static, arguments, values)

    def _checked_variant(
        self, specialization: Specialization, arguments: tuple[Any, ...], values: Values
    ) -> _Variant:
        if specialization not in self._variants:
            self._variants[specialization] = self._write(specialization)
        variant = self._variants[specialization]
        inputs = [_type_of(arguments[position]) for position in variant.inputs]
        variant.executables.on(self._place).output_types(inputs, variant.symbol_values(values))
        return variant

    def _write(self, specialization: Specialization) -> _Variant:
        with _tracing.tracing(self.record.name) as builder:
            writer = Writer(builder, specialization, self._numerics.portable)
            for node, slot in self._tensors.items():
                writer.declare(node, slot, self.takes_by_value(node))
            for node, operation in self._group.operations.items():
                writer.write(node, operation)
            for position, node in enumerate(self._group.outputs):
                builder.output(f"y{position}", _tracing.unwrap(writer.values[node]))
            program = builder.finish()
        fresh = _devices.Executables(program, self._numerics)
        executables = _PROGRAMS.setdefault((program.text(), self._numerics), fresh)
        return _Variant(executables, [self._positions[node] for node in writer.inputs], writer.symbols)

    def _output(self, node: fx.Node, values: Values) -> tuple[Callable[[], object] | int, View]:
        operation = self._group.operations[node]
        layout = _layout(operation.result, values)
        if operation.kind is Kind.MUTATION:
            return self._positions[node.args[0]], layout
        if node in self._group.overwritten:
            return self._positions[self._group.overwritten[node]], layout
        allocated = (
            _layout(self._group.views[node][1].result, values) if node in self._group.views else layout
        )
        return self._library.allocator(allocated, self._place), layout


def _is_failure_to_build(error: Exception) -> bool:
    """A first run compiles all its kernels before it launches one, which may then meet a bad value."""
    is_ours = isinstance(error, (_native.Error, _native.InternalError))
    return is_ours and not _LAUNCH_ERROR.search(str(error).partition("\n")[0])


def _layout(slot: Slot, values: Values) -> View:
    shape, strides = ([sizes.evaluate(size, values) for size in each] for each in (slot.shape, slot.strides))
    return View(slot.dtype, shape, strides)


def _type_of(argument: Any) -> Any:
    """A tensor's dtype and shape, without its memory. A number stays as it is."""
    if not isinstance(argument, torch.Tensor):
        return argument
    return View(_dtypes.name_of(argument.dtype) or str(argument.dtype), argument.shape, argument.stride())
