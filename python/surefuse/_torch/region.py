"""A region at run time: works out once what a call with certain sizes needs, and leaves it to the binding."""

import math
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import fx

from surefuse import _devices, _libraries, _native, _report, _tracing
from surefuse._native import View
from surefuse._torch import sizes
from surefuse._torch.lowering import Writer
from surefuse._torch.operations import Slot
from surefuse._torch.partition import Group
from surefuse._torch.rules import Kind

_MOST_OPERATORS_IN_NAME = 3

# Equal layers give equal programs, and share one.
_PROGRAMS: "weakref.WeakValueDictionary[tuple[str, _devices.Numerics], _devices.Executables]" = (
    weakref.WeakValueDictionary()
)

Values = dict[sympy.Symbol, sympy.Integer]


@dataclass(frozen=True)
class _Variant:
    """The region's program, for calls whose sizes have certain factors."""

    executables: _devices.Executables
    inputs: list[int]  # positions among the arguments
    symbols: dict[str, sympy.Expr]


class Region:
    def __init__(self, group: Group, sources: sizes.Sources, numerics: _devices.Numerics) -> None:
        self._group = group
        self._numerics = numerics
        self._table = _native.CallTable(None)
        self._variants: dict[frozenset[tuple[sympy.Symbol, int]], _Variant] = {}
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
        self._divisions = set().union(*(operation.divisions for operation in operations))
        viewers = [operation for _, operation in group.views.values()]
        self._symbols = sorted(set().union(*(each.symbols for each in (*operations, *viewers))), key=str)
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
        start = time.perf_counter()
        values = self._values(arguments)
        variant = self._variant(values)
        recipe = _native.Recipe(
            variant.executables.on(self._place),
            variant.inputs,
            [self._output(node, values) for node in self._group.outputs],
            {name: sizes.evaluate(size, values) for name, size in variant.symbols.items()},
            True if len(self._group.outputs) > 1 else None,
            self._library.workspace_allocator(self._place),
            self._library.torch_gpu(self._place),
        )
        pinned = [self._positions[source] for source in self._passed.values()]
        result = self._table.add_and_run(arguments, recipe, pinned, 0)
        self.record.compile_seconds += time.perf_counter() - start
        return result

    def _values(self, arguments: tuple[Any, ...]) -> Values:
        values = {symbol: arguments[self._positions[source]] for symbol, source in self._passed.items()}
        for node, slot in self._tensors.items():
            if slot.shape:
                values.update(zip(slot.shape, arguments[self._positions[node]].shape, strict=True))
        return {symbol: sympy.Integer(values[symbol]) for symbol in self._symbols}

    def _variant(self, values: Values) -> _Variant:
        factors = {symbol: -1 if value < 0 else 1 for symbol, value in values.items()}
        for symbol, divisor in self._divisions:
            if symbol in values and values[symbol] % divisor == 0:
                factors[symbol] = math.lcm(factors[symbol], divisor) * (-1 if values[symbol] < 0 else 1)
        key = frozenset(factors.items())
        if key not in self._variants:
            self._variants[key] = self._write(factors)
        return self._variants[key]

    def _write(self, factors: dict[sympy.Symbol, int]) -> _Variant:
        with _tracing.tracing(self.record.name) as builder:
            writer = Writer(builder, factors, self._numerics.portable)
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
        def layout_of(slot: Slot) -> View:
            shape, strides = (
                [sizes.evaluate(size, values) for size in each] for each in (slot.shape, slot.strides)
            )
            return View(slot.dtype, shape, strides)

        operation = self._group.operations[node]
        layout = layout_of(operation.result)
        if operation.kind is Kind.MUTATION:
            return self._positions[node.args[0]], layout
        if node in self._group.overwritten:
            return self._positions[self._group.overwritten[node]], layout
        allocated = layout_of(self._group.views[node][1].result) if node in self._group.views else layout
        return self._library.allocator(allocated, self._place), layout
