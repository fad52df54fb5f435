"""A region at run time: plans once for each signature of a call, and leaves the rest to the binding."""

import contextlib
import functools
import threading
import time
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import sympy
import torch
from torch import fx
from torch.autograd import profiler

from surefuse import _devices, _libraries, _native, _report, _staging
from surefuse._native import View
from surefuse._torch import effects, interpreter, layouts, programs, selection, sizes
from surefuse._torch.boundaries import Region
from surefuse._torch.layouts import Layouts
from surefuse._torch.programs import RegionProgram
from surefuse._torch.rules import Kind
from surefuse._torch.sizes import Values
from surefuse._torch.specialization import SizeUses, Specialization

Planner = Callable[[], _native.GraphPlan]

_MOST_OPERATORS_IN_NAME = 3
_RecordFunction = torch._C._profiler._RecordFunctionFast


class CompiledRegion:
    def __init__(
        self, region: Region, sources: sizes.Sources, numerics: _devices.Numerics, strict: bool
    ) -> None:
        self._region = region
        self._numerics = numerics
        self._strict = strict
        self._place = layouts.place_of(region.span.device)
        self._programs: dict[Specialization, RegionProgram] = {}

        operations = region.operations
        self._results = {node: slot for step in region.steps for node, slot in step.results.items()}
        viewers = [output.view_operation for output in region.outputs]
        self._sizes = SizeUses.union(each.sizes for each in (*operations.values(), *viewers))
        strides = (stride for slot in self._results.values() for stride in slot.strides)
        self.symbols = sorted(self._sizes.symbols.union(*(each.free_symbols for each in strides)), key=str)
        extents = {extent for slot in region.arguments.values() for extent in slot.shape}
        self._passed = {symbol: sources[symbol] for symbol in self.symbols if symbol not in extents}
        numbers = [number for operation in operations.values() for number in operation.numbers]
        self.arguments = list(dict.fromkeys([*region.arguments, *self._passed.values(), *numbers]))
        self._positions = {node: position for position, node in enumerate(self.arguments)}
        self.traced_values = sizes.traced_values(sources)
        self._traced_numbers = {
            node: sizes.traced_number(node.meta["val"])
            for node in self.arguments
            if node not in region.arguments or self.takes_by_value(node)
        }
        self.precompiled: list[Values] = []  # the calls to plan again after loading it from a cache
        self._constants = interpreter.constants_of(region, self.arguments)

        self._targets = [output.overwrites for output in region.outputs if output.overwrites]

        own = [
            node
            for node in region.span.nodes
            if node in operations and operations[node].kind is not Kind.PART
        ]
        names = tuple(map(effects.name_of, own))
        stems = dict.fromkeys(name.split(".")[1].strip("_") for name in names)
        name = "_".join(sorted(stems, key=len, reverse=True)[:_MOST_OPERATORS_IN_NAME])
        self._lines = [operations[node].line for node in own]
        self.record = _report.Region(name, str(region.span.device), names)
        self._start_without_plans()

    def _start_without_plans(self) -> None:
        self._left_to_pytorch: set[Hashable] = set()  # signatures of calls
        self._speculation: threading.Thread | None = None
        _libraries.library_for(_libraries.Torch, torch)
        self._table = _native.GraphTable(
            [self._positions[source] for source in self._passed.values()],
            [self._positions[node] for node in self._targets if node in self._positions],
        )

    def __getstate__(self) -> dict[str, Any]:
        """It keeps its programs. Plans and what they have cost belong to one process."""
        record = _report.Region(self.record.name, self.record.device, self.record.operators)
        dropped = dict.fromkeys(("_left_to_pytorch", "_speculation", "_table"))
        return {**vars(self), **dropped, "_programs": dict(self._programs), "record": record}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_without_plans()

    def takes_by_value(self, node: fx.Node) -> bool:
        """Whether it is a 0-d tensor on the host, which a kernel on a GPU takes as a number."""
        slot = self._region.arguments.get(node)
        return slot is not None and slot.device != self._region.span.device

    def start(self, *arguments: Any) -> Any:
        """Gives an object whose `advance` runs one gap after another."""
        profile = _RecordFunction if profiler._is_profiler_enabled else None
        try:
            run = self._table.start(arguments, profile)
        except (_native.Error, TypeError) as error:  # an argument that no kernel can take
            return self._fall_back(arguments, error)
        return run or self._start_first(arguments, profile)

    def _start_first(self, arguments: tuple[Any, ...], profile: Any) -> Any:
        start = time.perf_counter()
        try:
            if self._speculation:
                self._speculation.join()
            if run := self._table.start(arguments, profile):
                return run
            tensors = (each for each in arguments if isinstance(each, torch.Tensor))
            values = self._values(arguments)
            signature = (*values.values(), *((each.dtype, each.shape, each.stride()) for each in tensors))
            if signature in self._left_to_pytorch:
                return self._interpret(arguments)
            try:
                self.add_plan(arguments, self._planner(arguments, values, is_speculative=False)())
                return self._table.start(arguments, profile)
            except Exception as error:
                run = self._fall_back(arguments, error)
                self._left_to_pytorch.add(signature)
                return run
        finally:
            self.record.compile_seconds += time.perf_counter() - start

    def _fall_back(self, arguments: tuple[Any, ...], error: Exception) -> Any:
        if self._strict:
            raise _native.Error(f"strict is set, and {self.record.name} would be left to PyTorch: {error}")
        if not self._left_to_pytorch:
            self._left_to_pytorch.add(None)
            reason = selection.reason_for(error)
            _report.FALLBACKS.extend(
                map(_report.Fallback, self.record.operators, [reason] * len(self._lines), self._lines)
            )
            warnings.warn(f"Surefuse leaves {self.record.name} to PyTorch: {error}", stacklevel=1)
        return self._interpret(arguments)

    def _interpret(self, arguments: tuple[Any, ...]) -> interpreter.Run:
        known = {**self._constants, **dict(zip(self.arguments, arguments, strict=True))}
        return interpreter.Run(
            self._region, known, Layouts(self._region.span.device, self._values(arguments))
        )

    def _values(self, arguments: tuple[Any, ...]) -> Values:
        if not self.symbols:
            return {}
        values = {symbol: arguments[self._positions[source]] for symbol, source in self._passed.items()}
        for node, slot in self._region.arguments.items():
            if slot.shape:
                values.update(zip(slot.shape, arguments[self._positions[node]].shape, strict=True))
        return {symbol: sympy.Integer(values[symbol]) for symbol in self.symbols}

    def speculate(self, thread: threading.Thread) -> Callable[[], None] | None:
        """Gives the work of planning for the traced call, which `thread` is to do while PyTorch goes on."""
        self._speculation = thread
        # A size may depend on data. The first call meets any other failure again, and reports it.
        with contextlib.suppress(Exception):
            arguments, planner = self.imagine_call({})
            return lambda: self.add_plan(arguments, planner())
        return None

    def imagine_call(self, changed: Values) -> tuple[tuple[Any, ...], Planner]:
        """The traced call with some other sizes. Its tensors have no memory."""
        memory = Layouts(self._region.span.device, self.traced_values | changed)
        passed = {
            source: int(changed[symbol]) for symbol, source in self._passed.items() if symbol in changed
        }
        numbers = self._traced_numbers | passed
        arguments = tuple(
            numbers[node] if node in numbers else memory.view(self._region.arguments[node])
            for node in self.arguments
        )
        return arguments, self._planner(
            arguments, self._values(arguments), is_speculative=True, memory=memory
        )

    def add_plan(self, arguments: tuple[Any, ...], plan: _native.GraphPlan) -> None:
        self._table.add(arguments, plan)
        record = self.record
        record.traffic = tuple(plan.launches)
        record.launches = len(record.traffic)
        record.kernels = tuple(dict.fromkeys([*record.kernels, *dict(record.traffic)]))

    def _planner(
        self, arguments: tuple[Any, ...], values: Values, is_speculative: bool, memory: Layouts | None = None
    ) -> Planner:
        """The function compiles the plan for such calls, and needs the GIL only for a moment."""
        memory = memory or Layouts(self._region.span.device, values)
        views = {node: memory.view(slot) for node, slot in self._results.items()}
        for node, argument in zip(self.arguments, arguments, strict=True):
            views[node] = _native.view(argument) if isinstance(argument, torch.Tensor) else argument
        staged = [node for node in self._targets if views[node].overlaps_itself]
        for node in staged:
            views[node] = _native.view(_staging.stage(arguments[self._positions[node]]))
        program = self._program(views, values)
        numbers = {node: number for number, node in enumerate(program.inputs)}

        outputs: list[tuple[View, int, int, object, object]] = []
        for output in self._region.outputs:
            if output.overwrites:
                outputs.append((views[output.overwrites], output.gap, numbers[output.overwrites], None, None))
                continue
            outputs.append(
                (memory.view(output.slot), output.gap, -1, *memory.memory_for(output.view_operation.result))
            )

        results = {numbers[node]: (views[node], node) for node in self._results}
        device = self._region.span.device
        return functools.partial(
            _native.plan_graph,
            executable=program.executables.on(self._place),
            inputs=[views[node] for node in program.inputs],
            positions=[self._positions.get(node, -1) for node in program.inputs],
            outputs=outputs,
            symbols=program.symbol_values(values),
            donated=[numbers[node] for node in self._region.donated if not self.takes_by_value(node)],
            staged=[numbers[node] for node in staged],
            byte_allocator=memory.byte_allocator,
            conform=lambda result, number: layouts.conform(
                result, results[number][0], device, results[number][1]
            ),
            site_of=program.site_of,
            gpu=None if self._place == _devices.HOST else self._place,
            is_speculative=is_speculative,
        )

    def _program(self, views: dict[fx.Node, Any], values: Values) -> RegionProgram:
        """The most general one whose conditions on sizes the call meets."""

        def checked(specialization: Specialization) -> RegionProgram:
            if specialization not in self._programs:
                self._programs[specialization] = programs.write(
                    self._region, self.record.name, specialization, self._numerics
                )
            program = self._programs[specialization]
            inputs = [views[node] for node in program.inputs]
            program.executables.on(self._place).output_types(inputs, program.symbol_values(values))
            return program

        *general, static = dict.fromkeys(self._sizes.specializations(values))
        for specialization in general:
            with contextlib.suppress(_native.Error):
                return checked(specialization)
        return checked(static)
