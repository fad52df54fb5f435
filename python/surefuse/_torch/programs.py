"""Writes a region as one program, for the calls that fit one specialization of its sizes."""

import bisect
from collections import defaultdict
from dataclasses import dataclass

import sympy
from torch import fx

from surefuse import _devices, _native, _tracing
from surefuse._torch import sizes
from surefuse._torch.boundaries import Region
from surefuse._torch.lowering import Writer
from surefuse._torch.operations import Operation
from surefuse._torch.rules import Kind
from surefuse._torch.specialization import Specialization


@dataclass(frozen=True)
class RegionProgram:
    name: str
    executables: _devices.Executables
    inputs: list[fx.Node]
    symbols: dict[str, sympy.Expr]
    operations: list[Operation]
    ends: list[int]  # how many nodes the program has after each operation

    def symbol_values(self, values: sizes.Values) -> dict[str, int]:
        return {name: sizes.evaluate(size, values) for name, size in self.symbols.items()}

    def site_of(self, value: int) -> str:
        return self.operations[bisect.bisect_right(self.ends, value)].site


def write(
    region: Region, name: str, specialization: Specialization, numerics: _devices.Numerics
) -> RegionProgram:
    written, ends = [], []
    with _tracing.tracing(name) as builder:
        writer = Writer(builder, specialization, numerics.portable)
        for node, slot in region.arguments.items():
            writer.declare(node, slot, by_value=slot.device != region.span.device)
        stored = _Stored(region, writer)
        for gap, operations in enumerate(region.gaps):
            for node, operation in operations.items():
                writer.write(node, operation)
                written.append(operation)
                ends.append(builder.node_count)
            stored.add_copies(gap)
            if gap < len(region.steps):
                step = region.steps[gap]
                builder.step(step.name, [*map(stored.value, step.reads)], [*map(stored.value, step.writes)])
                for node, slot in step.results.items():
                    writer.declare_result(node, slot)
        for output in region.outputs:
            builder.output(writer.new_name(), stored.value(output.node))
        program: _native.Program = builder.finish()
    executables = _devices.Executables(program, numerics)
    return RegionProgram(name, executables, writer.inputs, writer.symbols, written, ends)


class _Stored:
    """The values that are in memory. Some outputs are copies, which no other value can turn out to equal."""

    def __init__(self, region: Region, writer: Writer) -> None:
        self._writer = writer
        self._copies: dict[fx.Node, object] = {}
        self._due: dict[int, list[fx.Node]] = defaultdict(list)
        operations = region.operations
        overwritten = {node for step in region.steps for node in step.writes}
        for output in region.outputs:
            operation = operations[output.node]
            # An input must wait for its last reader, and a constant takes no memory until it is needed.
            is_late = operation.kind is Kind.MUTATION or operation.is_constant
            if is_late or (output.node in overwritten and operation.kind is not Kind.UPDATE):
                self._due[output.gap].append(output.node)

    def add_copies(self, gap: int) -> None:
        for node in self._due[gap]:
            self._copies[node] = _tracing.call("copy", self._writer.values[node])

    def value(self, node: fx.Node) -> object:
        return _tracing.unwrap(self._copies[node] if node in self._copies else self._writer.values[node])
