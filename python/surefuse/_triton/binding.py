"""Calls a Triton kernel with a spec's tensors, to learn the launches that `surefuse.check` is to make."""

import copy
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from surefuse import _dtypes, _grid, _native
from surefuse._spec import Operand, Spec
from surefuse._triton import driver

_POINTER_SUFFIXES = ("_ptr", "_pointer", "_ptrs")
_SWIZZLE_BYTES = (0, 32, 64, 128)


class _Tensor:
    """What Triton and a kernel's heuristics ask of a tensor. It is contiguous and aligned."""

    def __init__(self, operand: Operand, item: str) -> None:
        self.item = item
        self.shape = operand.shape or ()
        self.ndim = len(self.shape)
        self._operand = operand
        name = _dtypes.LONG_NAMES[operand.dtype]
        torch = sys.modules.get("torch")
        self.dtype = getattr(torch, name) if torch else _Dtype(name, self.element_size())

    def data_ptr(self) -> int:
        return 0

    def element_size(self) -> int:
        return _native.size_of(self._operand.dtype)

    def numel(self) -> int:
        return math.prod(self.shape)

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(math.prod(self.shape[inner + 1 :]) for inner in range(self.ndim))
        return strides if axis is None else strides[axis]

    def zero_(self) -> None:
        """An autotuner's `reset_to_zero` calls this."""
        self.item = f"{self._operand.name}=0"


class _Dtype(str):
    itemsize: int

    def __new__(cls, name: str, itemsize: int) -> "_Dtype":
        dtype = super().__new__(cls, name)
        dtype.itemsize = itemsize
        return dtype


class _Recorder:
    def __init__(self, spec: Spec) -> None:
        self.launches: list[tuple[driver.Launch, list[str], dict[str, Any]]] = []
        self._named = {*spec.sizes, *(each.name for each in spec.inputs if each.shape is None)}
        self._meta: dict[str, Any] = {}

    def grid(self, meta: Mapping[str, Any]) -> tuple[int]:
        """The real one depends on which axes the compiled kernel reads."""
        self._meta = dict(meta)
        return (1,)

    def launch(self, launch: driver.Launch) -> None:
        self.launches.append((launch, list(map(self._item_of, launch.arguments)), self._meta))

    def each_configuration(self, labels: Sequence[str]) -> Iterator[str]:
        return iter(labels)

    def note(self, text: str) -> None:
        print(f"note: {text}")

    def _item_of(self, argument: driver.Argument) -> str:
        value = argument.value
        if isinstance(value, driver.TensorMap):
            box = "x".join(map(str, value.box))
            return f"map:{value.tensor.item}:{box}:swizzle={_SWIZZLE_BYTES[value.swizzle]}"
        if isinstance(value, _Tensor):
            return value.item
        if argument.name in self._named:
            return argument.name
        return repr(float(value)) if argument.type.startswith(("fp", "bf")) else str(int(value))


def record_launches(
    kernel: Any,
    spec: Spec,
    blocks: Mapping[str, int],
    defaults: Mapping[str, int],
    items: Sequence[str] | None,
    descriptors: Mapping[str, Sequence[int]],
    target: str,
) -> list[tuple[driver.Launch, list[str], dict[str, Any]]]:
    """For each configuration: its launch, the items of `--args`, and its parameters' values."""
    recorder = _Recorder(spec)
    with driver.intercepting(target, recorder):
        kernel, function, supplied = _unwrap(kernel, blocks)
        values = _bind(function, spec, {**defaults, **blocks}, supplied, items)
        for name, box in descriptors.items():
            if not isinstance(tensor := values.get(name), _Tensor):
                raise TypeError(f"`descriptors` names {name!r}, which is no tensor of {function.__name__}")
            values[name] = TensorDescriptor(tensor, tensor.shape, tensor.stride(), list(box))
        kernel[recorder.grid](
            **values, **{name: blocks[name] for name in _grid.TRITON_OPTIONS if name in blocks}
        )
    return recorder.launches


def _unwrap(kernel: Any, blocks: Mapping[str, int]) -> tuple[Any, Any, set[str]]:
    """The kernel to launch, the `jit` function in it, and the parameters that its decorators supply.

    A decorator is left out if `blocks` gives what it would.
    """
    layers = []
    while not isinstance(kernel, triton.JITFunction):
        layers.append(kernel)
        kernel = kernel.fn if hasattr(kernel, "fn") else triton.JITFunction(kernel)
    function, supplied = kernel, set()
    for layer in reversed(layers):
        names = {name for config in getattr(layer, "configs", ()) for name in config.all_kwargs()}
        names.update(getattr(layer, "values", ()))
        if names and not names & blocks.keys():
            supplied |= names
            layer = copy.copy(layer)
            layer.fn, kernel = kernel, layer
    return kernel, function, supplied


def _bind(
    function: Any, spec: Spec, blocks: Mapping[str, int], supplied: set[str], items: Sequence[str] | None
) -> dict[str, Any]:
    """Numbers go by name. So do tensors where their names match, and the others fill the rest in order."""
    known: dict[str, Any] = {**spec.sizes, **blocks, **spec.numbers}
    operands = {each.name: each for each in (*spec.inputs, *spec.outputs) if each.shape is not None}
    free = [each for each in function.params if each.name not in known and each.name not in supplied]
    values = {each.name: known[each.name] for each in function.params if each.name in known.keys() - supplied}
    for each in free:
        if each.is_constexpr and not each.has_default:
            raise TypeError(f"{function.__name__} needs a value for {each.name}: give it in `blocks`")

    named = (
        {}
        if items is not None
        else _match_names([each.name for each in free if not each.is_constexpr], operands)
    )
    pointers = [each.name for each in free if not each.has_default or each.name in named]
    listed = list(operands if items is None else items)
    if len(pointers) != len(listed):
        raise TypeError(
            f"the spec's tensors are ({', '.join(listed)}), but the parameters of "
            f"{function.__name__} that `sizes` and `blocks` do not name are ({', '.join(pointers)})"
        )
    rest = iter(item for item in listed if item not in named.values())
    for name in pointers:
        item = named.get(name) or next(rest)
        if (operand := operands.get(item.partition("=")[0])) is None:
            raise ValueError(
                f"`args` lists a Triton kernel's tensors, and {item!r} is none of ({', '.join(operands)})"
            )
        values[name] = _Tensor(operand, item)
    return values


def _match_names(parameters: Sequence[str], tensors: Mapping[str, Operand]) -> dict[str, str]:
    """`x`, `X` and `x_ptr` all take the tensor `x`."""

    def stem(name: str) -> str:
        return next((name[: -len(end)] for end in _POINTER_SUFFIXES if name.lower().endswith(end)), name)

    matches: dict[str, str] = {}
    for spell in (str, stem, lambda name: stem(name).lower()):
        for parameter in parameters:
            found = [
                name for name in tensors if spell(name) == spell(parameter) and name not in matches.values()
            ]
            if found and parameter not in matches:
                matches[parameter] = found[0]
    return matches
