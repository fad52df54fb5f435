"""Runs a Python function as the specification of a kernel: makes its inputs, and records its results."""

import collections
import inspect
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from surefuse import _dtypes, _jit, _native, _tracing


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: str
    shape: tuple[int, ...] | None  # None for a number
    content: bytes = b""


@dataclass(frozen=True)
class Spec:
    name: str
    sizes: Mapping[str, int]
    inputs: Sequence[Operand]
    outputs: Sequence[Operand] = ()

    def program(self) -> _native.Program:
        """Declares the sizes, the inputs and the outputs. It does not say how to compute anything."""
        with _tracing.tracing(self.name) as builder:
            for size in self.sizes:
                builder.symbol(size)
            for each in self.inputs:
                if each.shape is None:
                    builder.scalar(each.name, each.dtype)
                else:
                    builder.input(each.name, each.dtype, each.shape)
            for each in self.outputs or [Operand("_unknown", "bool", ())]:
                builder.output(each.name, builder.call("zeros", [each.shape, each.dtype], {}))
            return builder.finish()


def evaluate(function: Callable[..., Any], sizes: Mapping[str, int], examples: Sequence[Any] | None) -> Spec:
    """A parameter that bears the name of a size takes its value, and is no input."""
    name = getattr(function, "__name__", "spec")
    signature = inspect.signature(function, eval_str=True)
    parameters = [each for each in signature.parameters.values() if each.name not in sizes]
    if examples is None:
        needed = [each for each in parameters if each.default is each.empty]
        inputs, examples = _random_inputs(name, needed, sizes)
    elif len(examples) > len(parameters):
        raise TypeError(f"{name} has {len(parameters)} inputs, but {len(examples)} were given")
    else:
        inputs = [_operand(each.name, value) for each, value in zip(parameters, examples, strict=False)]

    values = {each.name: value for each, value in zip(inputs, examples, strict=True)}
    values.update((size, value) for size, value in sizes.items() if size in signature.parameters)
    bound = inspect.BoundArguments(signature, collections.OrderedDict(values))
    try:
        returned = function(*bound.args, **bound.kwargs)
    except _tracing.NotTracing:  # it is written with the language's functions
        returned = _jit.jit(function, math="portable")(*bound.args, **bound.kwargs)
    return Spec(name, sizes, inputs, _outputs(returned, signature.return_annotation, sizes, set(values)))


def _random_inputs(
    name: str, parameters: list[inspect.Parameter], sizes: Mapping[str, int]
) -> tuple[list[Operand], list[Any]]:
    declared = [_declared(each.name, each.annotation, sizes) for each in parameters]
    contents = _native.random_inputs(Spec(name, sizes, declared).program(), list(sizes.values()))
    inputs = [Operand(a.name, a.dtype, a.shape, b) for a, b in zip(declared, contents, strict=True)]
    return inputs, [_value(a, b.annotation) for a, b in zip(inputs, parameters, strict=True)]


def _declared(name: str, annotation: Any, sizes: Mapping[str, int]) -> Operand:
    if annotation in (float, int, bool):
        return Operand(name, {float: "f32", int: "i32", bool: "bool"}[annotation], None)
    if not hasattr(annotation, "dim_str"):
        raise TypeError(
            f"the spec does not say what '{name}' is: annotate it as in "
            f'`{name}: jaxtyping.Float32[torch.Tensor, "N0"]`, or pass example inputs as `inputs=`'
        )
    shape = tuple(_extent(name, text, sizes) for text in annotation.dim_str.split())
    return Operand(name, _dtypes_of(annotation)[0], shape)


def _dtypes_of(annotation: Any) -> list[str]:
    """Those that a jaxtyping annotation allows, the most usual first."""
    allowed = annotation.dtypes if isinstance(annotation.dtypes, (list, tuple)) else _dtypes.LONG_NAMES
    names = [name for name in map(_dtypes.name_of, allowed) if name]
    if not names:
        raise TypeError(f"Surefuse has no dtype for {annotation.__name__}")
    return sorted(names, key=lambda name: (name != "f32", name != "i32"))


def _extent(name: str, text: str, sizes: Mapping[str, int]) -> int:
    """jaxtyping writes an extent as a Python expression, perhaps after a label and `=`."""
    try:
        return int(eval(text.rpartition("=")[2].lstrip("#"), {}, dict(sizes)))
    except (NameError, SyntaxError):
        raise ValueError(f"'{name}' has the extent '{text}', which `sizes` does not determine") from None


def _value(operand: Operand, annotation: Any) -> Any:
    """The operand as the kind of array that the annotation names."""
    raw = numpy.frombuffer(operand.content, numpy.uint8).copy()
    dtype = _dtypes.LONG_NAMES[operand.dtype]
    if operand.shape is None:
        return raw.view(dtype).item()
    torch: Any = sys.modules.get("torch")
    if torch and isinstance(annotation.array_type, type) and issubclass(annotation.array_type, torch.Tensor):
        tensor = torch.empty(operand.shape, dtype=getattr(torch, dtype), device="cpu")
        tensor.flatten().view(torch.uint8).copy_(torch.from_numpy(raw))
        return tensor
    return raw.view(dtype).reshape(operand.shape)


def _operand(name: str, value: Any, dtype: str | None = None) -> Operand:
    if type(value) in (float, int, bool):
        number = _declared(name, type(value), {})
        return Operand(
            name, number.dtype, None, numpy.array(value, _dtypes.LONG_NAMES[number.dtype]).tobytes()
        )
    torch: Any = sys.modules.get("torch")
    is_torch = torch and isinstance(value, torch.Tensor)
    array: Any = value.detach().cpu() if is_torch else numpy.asarray(value)
    if not (dtype := dtype or _dtypes.name_of(array.dtype)):
        raise TypeError(f"'{name}' must be a tensor of a dtype that Surefuse has, not of {array.dtype}")
    if is_torch:
        flat = torch.empty(array.numel(), dtype=getattr(torch, _dtypes.LONG_NAMES[dtype]), device="cpu")
        content = flat.copy_(array.flatten()).view(torch.uint8).numpy().tobytes()
    else:
        content = array.astype(_dtypes.LONG_NAMES[dtype]).tobytes()
    return Operand(name, dtype, tuple(array.shape), content)


def _outputs(returned: Any, annotation: Any, sizes: Mapping[str, int], taken: set[str]) -> list[Operand]:
    is_several = isinstance(returned, (tuple, list))
    results = list(returned) if is_several else [returned]
    annotations = typing.get_args(annotation) if is_several else (annotation,)
    outputs = []
    for position, result in enumerate(results):
        name = f"out{position}" if is_several else "out"
        while name in taken or name in sizes:
            name += "_"
        array = numpy.asarray(result) if isinstance(result, (int, float)) else result
        output = _operand(name, array)
        declared = annotations[position] if position < len(annotations) else None
        if hasattr(declared, "dim_str") and output.dtype not in _dtypes_of(declared):
            output = _operand(name, array, _dtypes_of(declared)[0])
        outputs.append(output)
    return outputs
