"""Writes operations into a program."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import sympy
from torch import fx
from torch.fx.node import map_aggregate
from torch.utils._sympy import functions

from surefuse import _native
from surefuse._torch.operations import Number, Operation, Slot, Step, slots_in
from surefuse._torch.rules import Kind, Type, Unsupported, scalars
from surefuse._torch.rules.registry import is_constant
from surefuse._torch.specialization import Specialization
from surefuse._tracing import Tensor, call, unwrap, wrap

_SIZE_FUNCTIONS: tuple[tuple[Any, Callable[[Any, Any], Any]], ...] = (
    (sympy.Add, operator.add),
    (sympy.Mul, operator.mul),
    (functions.FloorDiv, operator.floordiv),
    ((functions.Mod, functions.PythonMod), operator.mod),
    (functions.Max, functools.partial(call, "maximum")),
    (functions.Min, functools.partial(call, "minimum")),
)
_REAL_FUNCTIONS: tuple[tuple[Any, Callable[[Any, Any], Any]], ...] = (
    ((sympy.Add, functions.ToFloat), operator.add),
    (sympy.Mul, operator.mul),
    ((functions.FloatTrueDiv, functions.IntTrueDiv), operator.truediv),
    (functions.FloatPow, operator.pow),
)


class Writer:
    """Tensors are anonymous, so that equal layers get equal kernels."""

    def __init__(
        self, builder: _native.Builder, specialization: Specialization, portable: bool = False
    ) -> None:
        self._builder = builder
        self._factors = dict(specialization.factors)
        self._portable = portable
        self._sizes: dict[sympy.Expr, Any] = dict(specialization.constants)
        self._numbers = itertools.count()
        self.values: dict[fx.Node, Any] = {}
        self.inputs: list[fx.Node] = []
        self._expanded: set[fx.Node] = set()  # indices among those, with a stride of 0
        self.symbols: dict[str, sympy.Expr] = {}

    def new_name(self) -> str:
        return f"_{next(self._numbers)}"

    def declare_result(self, node: fx.Node, slot: Slot) -> None:
        """Of the latest opaque step."""
        self.inputs.append(node)
        shape = [unwrap(extent) for extent in self._shape(slot)]
        self.values[node] = wrap(self._builder.step_result(self.new_name(), slot.dtype, shape))

    def declare(self, node: fx.Node, slot: Slot, by_value: bool = False) -> None:
        name = self.new_name()
        self.inputs.append(node)
        if by_value:
            self.values[node] = wrap(self._builder.scalar(name, slot.dtype)).astype(slot.dtype)
        else:
            shape = [unwrap(extent) for extent in self._shape(slot)]
            self.values[node] = wrap(self._builder.input(name, slot.dtype, shape))
            if slot.dtype == "i64" and 0 in slot.strides:
                self._expanded.add(node)

    def write(self, node: fx.Node, operation: Operation) -> None:
        """Its operands must have been declared or written."""
        tensors: dict[Slot, Tensor] = {}
        for operand, slots in operation.operands.items():
            _assign(tensors, slots, self.values[operand])
            if operand in self._expanded and operation.kind is Kind.OTHER:
                tensors[slots] = _with_expansion_showing(tensors[slots], slots)
        if operation.seed is not None:
            tensors.setdefault(operation.seed, call("zeros", [], "i64"))  # until the graph has its seeds
        for step in operation.steps:
            self.values[node] = self._apply(step, tensors, operation.batch_may_have_moved)
            _assign(tensors, step.result, self.values[node])
        if operation.kind not in (Kind.VIEW, Kind.PART, Kind.UPDATE):
            self.values[node] = _fenced(self.values[node])

    def size(self, expression: sympy.Expr) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._sizes:
            self._sizes[expression] = self._convert(expression)
        return self._sizes[expression]

    def _convert(self, expression: sympy.Expr) -> Any:
        if all(term.is_integer for term in expression.args):
            for kinds, function in _SIZE_FUNCTIONS:
                if isinstance(expression, kinds):
                    return functools.reduce(function, map(self.size, expression.args))
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return math.prod([self.size(expression.base)] * int(expression.exp))
        # A symbol of PyTorch's, or a function of them that the language lacks.
        name, factor = f"N{len(self.symbols)}", self._factors.get(expression, 1)
        self.symbols[name] = expression / factor
        return wrap(self._builder.symbol(name)) * factor

    def _number(self, number: Number, is_value: bool) -> Any:
        """A value is best passed as a scalar: each new size needs a new launch plan."""
        if number.dtype == "i64" and not (is_value and number.node):
            return self.size(number.expression)
        if number.node is None:
            return self._real(number.expression)
        if number.node not in self.values:
            self.values[number.node] = wrap(self._builder.scalar(self.new_name(), number.dtype))
            self.inputs.append(number.node)
        return self.values[number.node]

    def _real(self, expression: sympy.Expr) -> Any:
        """Arithmetic on sizes that gives a float, which the language does in f64 as Python would."""
        if expression.is_integer:
            return self.size(expression)
        if expression.is_Number:
            return float(expression)
        for kinds, function in _REAL_FUNCTIONS:
            if isinstance(expression, kinds):
                return functools.reduce(function, map(self._real, expression.args))
        raise Unsupported(f"it computes {expression} from sizes")

    def _apply(self, step: Step, tensors: dict[Slot, Tensor], batch_may_have_moved: bool) -> Any:
        def convert(argument: Any) -> Any:
            if isinstance(argument, Number):
                number = self._number(argument, step.rule.takes_values)
                return scalars.Scalar(number._value) if isinstance(number, Tensor) else number
            # With portable math, a tensor's device must not matter.
            if isinstance(argument, Slot) and (
                argument.is_host_scalar or (self._portable and not argument.shape)
            ):
                return scalars.HostScalar(tensors[argument]._value)
            return tensors[argument] if isinstance(argument, Slot) else argument

        arguments, keywords = map_aggregate((step.arguments, step.keywords), convert)
        slots = slots_in(step.result)
        dtype, shape, device = slots[0].dtype, self._shape(slots[0]), slots[0].traced_device
        out = Type(dtype, shape, len(slots), device, self._portable, batch_may_have_moved)
        result = step.rule.function(out, *arguments, **keywords)
        if isinstance(step.result, Slot):
            return self._conform(result, step.result, step.rule.kind)
        pairs = zip(result, step.result, strict=True)
        return [slot and self._conform(part, slot, step.rule.kind) for part, slot in pairs]

    def _shape(self, slot: Slot) -> tuple[Any, ...]:
        return tuple(self.size(extent) for extent in slot.shape)

    def _conform(self, value: Any, slot: Slot, kind: Kind) -> Any:
        """Rounds a rule's result once, and gives it the shape that PyTorch expects. None stands for zeros."""
        dtype, shape = slot.dtype, self._shape(slot)
        if kind is Kind.UPDATE:
            return value
        if value is None or any(is_constant(extent, 0) for extent in shape):
            return call("zeros", shape, dtype)
        value = scalars.converted(value, dtype)
        broadcasts = kind is Kind.ELEMENTWISE or value.ndim in (0, len(shape))
        return value.expand(shape) if broadcasts else value.reshape(shape)


def _with_expansion_showing(index: Tensor, slot: Slot) -> Any:
    """A scatter sorts only the indices that differ, even if they were expanded before the graph began."""
    shape = [
        1 if step == 0 and size != 0 else extent
        for extent, size, step in zip(index.shape, slot.shape, slot.strides, strict=True)
    ]
    return call("slice", index, [0] * index.ndim, [1] * index.ndim, shape).expand(index.shape)


def _fenced(value: Any) -> Any:
    """Each operator rounds on its own, so that a value's bits depend neither on its users nor on the cuts."""
    if isinstance(value, list):
        return [_fenced(part) for part in value]
    return None if value is None else call("fence", value)


def _assign(tensors: dict[Slot, Tensor], slots: Any, values: Any) -> None:
    tensors.update({slots: values} if isinstance(slots, Slot) else zip(slots, values, strict=True))
