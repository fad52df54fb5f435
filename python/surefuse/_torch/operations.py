"""Describes a node of an ATen graph as steps that each have a rule, in terms that outlive the tracing."""

import functools
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import fx
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import FloorDiv, Mod

from surefuse import _dtypes
from surefuse._torch import aliasing, batch, effects, locations, sizes
from surefuse._torch.rules import DECOMPOSED, Kind, Rule, Unsupported, rule_for, updates
from surefuse._torch.specialization import SizeUses

VECTOR_BYTES = 16
_NUMBER_DTYPES = {torch.SymInt: "i64", torch.SymFloat: "f64", torch.SymBool: "bool"}


@dataclass(frozen=True, eq=False)
class Slot:
    """A tensor that steps take or give."""

    dtype: str
    shape: tuple[sympy.Expr, ...]
    strides: tuple[sympy.Expr, ...]
    device: torch.device  # where it is kept
    traced_device: torch.device  # whose rounding it has
    is_aligned: bool = True  # to a vector, if its storage is

    @staticmethod
    def of(tensor: torch.Tensor, scalar_device: torch.device | None) -> "Slot":
        if tensor.layout != torch.strided or tensor.is_nested:
            raise Unsupported("only dense tensors are supported")
        if tensor.device.type not in ("cpu", "cuda"):
            raise Unsupported(f"there is no back end for {tensor.device.type}")
        dtype = _dtypes.name_of(tensor.dtype)
        if dtype is None:
            raise Unsupported(f"{tensor.dtype} is not supported")
        shape, strides = (tuple(map(sizes.expression_of, each)) for each in (tensor.shape, tensor.stride()))
        offset = sizes.expression_of(tensor.storage_offset())
        is_aligned = offset.is_Integer and int(offset) * tensor.itemsize % VECTOR_BYTES == 0
        device = scalar_device if scalar_device and not shape else tensor.device
        return Slot(dtype, shape, strides, device, tensor.device, is_aligned)

    @property
    def is_host_scalar(self) -> bool:
        """Such a tensor may meet those of any device."""
        return self.traced_device.type == "cpu" and not self.shape


@dataclass(frozen=True)
class Number:
    """A Python number that differs from call to call."""

    expression: sympy.Expr
    dtype: str
    node: fx.Node | None  # that gives its value, if one does


@dataclass(frozen=True)
class Step:
    rule: Rule
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: Any  # a `Slot`, or a list of slots and None


@dataclass
class Operation:
    """A node that can be part of a region."""

    operands: dict[fx.Node, Any] = field(default_factory=dict)  # as `Step.result`
    numbers: dict[fx.Node, None] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    result: Any = None
    kind: Kind = Kind.OTHER
    seed: Slot | None = None
    sizes: SizeUses = field(default_factory=SizeUses)
    is_general: bool = True  # it can be written with the fewest assumptions about its sizes
    is_free: bool = False  # a region on another device computes it again
    batch_may_have_moved: bool = False  # from the first axis of its operands
    name: str = ""
    line: str = ""  # of the user's source

    @property
    def is_constant(self) -> bool:
        return self.kind is Kind.ELEMENTWISE and not self.operands

    @property
    def site(self) -> str:
        return f"{self.name} at {self.line}" if self.line else self.name

    @property
    def device(self) -> torch.device:
        return slots_in(self.result)[0].device


def slots_in(result: Any) -> list[Slot]:
    return [result] if isinstance(result, Slot) else [slot for slot in result if slot is not None]


def describe(node: fx.Node, scalar_device: torch.device | None = None) -> Operation:
    """Raises `Unsupported` unless the node has a rule, or comes apart into operators that do."""
    recorder = _Recorder(scalar_device)
    arguments, keywords = fx.map_arg((node.args, node.kwargs), functools.cache(recorder.declare))
    operation = recorder.operation
    value = node.meta.get("val")
    operation.name, operation.line = effects.name_of(node), locations.line_of(node)
    operation.batch_may_have_moved = batch.may_have_moved(node)
    if node.target is aliasing.update:
        operation.result = _record_update(recorder, node.meta["operator"], *arguments, **keywords)
        operation.kind = Kind.UPDATE
    elif rule := rule_for(node.target):
        operation.result = recorder.record(rule, arguments, keywords, value)
        operation.kind = rule.kind
    else:
        decomposition = _decomposition(node.target)
        fake_mode = next(each for each in tree_leaves(value) if each is not None).fake_mode
        with fake_mode, enable_python_dispatcher(), torch._C._DisableAutocast(), recorder:
            result = decomposition(*(list(a) if isinstance(a, list) else a for a in arguments), **keywords)
        operation.result = recorder.record(_SAME, (result,), {}, value)
        is_elementwise = all(step.rule.kind in (Kind.ELEMENTWISE, Kind.VIEW) for step in operation.steps)
        operation.kind = (
            Kind.ELEMENTWISE if is_elementwise and isinstance(value, torch.Tensor) else Kind.OTHER
        )
    return operation


def describe_part(node: fx.Node, whole: Operation, scalar_device: torch.device | None) -> Operation:
    """For a `getitem` that picks one of several results."""
    recorder = _Recorder(scalar_device)
    parts = recorder.operation.operands[node.args[0]] = list(whole.result)
    step = Step(_SAME, (parts[node.args[1]],), {}, recorder.slots_for(node.meta["val"]))
    recorder.operation.steps.append(step)
    recorder.operation.result = step.result
    recorder.operation.kind = Kind.VIEW if whole.kind is Kind.VIEW else Kind.PART
    return recorder.operation


def _record_update(
    recorder: "_Recorder",
    functional: Any,
    base: torch.Tensor,
    path: aliasing.Path,
    mutator: Any,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """The views, applied to the coordinates of the base, tell where each changed element lies in it."""

    def follow(tensor: torch.Tensor) -> torch.Tensor:
        with recorder:
            for view, rest in path:
                tensor = view(tensor, *rest)
        return tensor

    with base.fake_mode, enable_python_dispatcher():
        coordinates = []
        for axis in range(base.ndim):
            whole = base.new_empty_strided(base.shape, base.stride(), dtype=torch.int64)
            recorder.record(updates.COORDINATE, (base, axis), {}, whole)
            coordinates.append(follow(whole))
        result = base.detach()
        if mutator is torch.ops.aten.copy_.default:
            return recorder.record(updates.COPY, (base, coordinates, *arguments), {}, result)
        operands = (base, coordinates, follow(base), functional.overloadpacket.__name__, *arguments)
        return recorder.record(updates.INDEXED, operands, keywords, result)


_SAME = Rule(lambda out, x: x, Kind.VIEW)


def _decomposition(target: Any) -> Any:
    if isinstance(target, torch._ops.OpOverload) and target._can_decompose():
        return target.decompose
    if getattr(target, "overloadpacket", None) not in DECOMPOSED or target not in decomposition_table:
        raise Unsupported("Surefuse does not have this operator")
    return decomposition_table[target]


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Writes down the operators that are applied to fake tensors."""

    def __init__(self, scalar_device: torch.device | None) -> None:
        super().__init__()
        self._scalar_device = scalar_device
        self.operation = Operation()
        self._slots: dict[int, tuple[torch.Tensor, Slot]] = {}  # the tensor is kept, so that its id stays its
        self._numbers: dict[sympy.Expr, fx.Node] = {}

    def declare(self, operand: fx.Node) -> Any:
        value = operand.meta.get("val")
        if isinstance(value, torch.Tensor):
            value = value.detach() if id(value) in self._slots or value.requires_grad else value
            self.operation.operands[operand] = self.slots_for(value)
        elif isinstance(value, sizes.SYMBOLIC_TYPES):
            self._numbers[value.node.expr] = operand
            if not value.node.expr.is_Integer:
                self.operation.numbers[operand] = None
        elif not isinstance(value, (int, float)):
            raise Unsupported("an operand is neither a tensor nor a number")
        return value

    def slots_for(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [None if item is None else self.slots_for(item) for item in value]
        if not isinstance(value, torch.Tensor):
            raise Unsupported("the result is not a tensor")
        slot = Slot.of(value, self._scalar_device)
        self._slots[id(value)] = value, slot
        self.operation.sizes.extents.update(extent for extent in slot.shape if not extent.is_Integer)
        for size in value.shape:
            self._note(size)
        return slot

    def record(self, rule: Rule, arguments: Any, keywords: Any, value: Any) -> Any:
        arguments, keywords = map_aggregate((arguments, keywords), self._replace)
        result = self.slots_for(value)
        if not slots_in(result):
            raise Unsupported("it gives no tensor")
        if rule.kind is Kind.RANDOM:
            self.operation.seed = Slot(
                "i64", (), (), slots_in(result)[0].device, slots_in(result)[0].traced_device
            )
            keywords = {**keywords, "seed": self.operation.seed}
        if rule.kind is Kind.PRODUCT:  # Dynamo compiles again when this setting changes
            is_allowed = torch.backends.cuda.matmul.fp32_precision == "tf32"
            keywords = {**keywords, "tf32": is_allowed and slots_in(result)[0].device.type == "cuda"}
        self.operation.steps.append(Step(rule, arguments, dict(keywords), result))
        return result

    def __torch_dispatch__(self, target: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        rule = rule_for(target)
        if rule and rule.kind not in (Kind.RANDOM, Kind.MUTATION, Kind.PRODUCT):
            value = target(*args, **keywords)
            self.record(rule, args, keywords, value)
            return value
        if target.overloadpacket is torch.ops.aten._assert_async:
            raise Unsupported("it checks the values of its operands")
        if not any("Tensor" in str(result.type) for result in target._schema.returns):
            return target(*args, **keywords)
        with self:
            if target.namespace == "prims":
                return target.impl_aten(*args, **keywords)
            if target._schema.is_mutable or not (
                target._can_decompose() or target.overloadpacket in DECOMPOSED
            ):
                raise Unsupported(f"it needs {target}")
            return _decomposition(target)(*args, **keywords)

    def _replace(self, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            if id(argument) not in self._slots:
                raise Unsupported("it needs a table of constants")
            return self._slots[id(argument)][1]
        if not isinstance(argument, sizes.SYMBOLIC_TYPES):
            return argument
        expression = argument.node.expr
        if expression.is_Integer:
            return int(expression)
        node = self._numbers.get(expression)
        if node is None or isinstance(argument, torch.SymInt):
            self._note(argument)
        return Number(expression, _NUMBER_DTYPES[type(argument)], node)

    def _note(self, size: Any) -> None:
        if not isinstance(size, sizes.SYMBOLIC_TYPES):
            return
        expression, uses = size.node.expr, self.operation.sizes
        uses.symbols |= expression.free_symbols
        uses.functions.update(each for each in expression.atoms(sympy.Function) if each.is_integer)
        for division in expression.atoms(FloorDiv, Mod) | size.node.shape_env.divisible:
            dividend, divisor = division.args
            if divisor.is_Integer and divisor > 1 and len(dividend.free_symbols) == 1:
                uses.divisions |= {(each, int(divisor)) for each in dividend.free_symbols}
