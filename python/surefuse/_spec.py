"""Turns a Python function or a program into the specification of a kernel: its inputs, and its results."""

import collections
import inspect
import os
import sys
import typing
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from surefuse import _annotations, _dtypes, _jit, _native, _tracing


class Operand(NamedTuple):
    name: str
    dtype: str
    shape: Sequence[int] | None  # None for a number
    content: bytes = b""


class Spec:
    def __init__(self, native: _native.Spec, is_torch: bool, output_sizes: set[str] | None = None) -> None:
        self.native = native
        self.sizes = dict(native.sizes)
        self.inputs = [Operand(*each) for each in native.inputs]
        self.outputs = [Operand(*each) for each in native.outputs]
        self.numbers = {each.name: _value(each, False) for each in self.inputs if each.shape is None}
        self._is_torch = is_torch
        self._output_sizes = output_sizes

    def array_of(self, operand: Operand) -> Any:
        return _value(operand, self._is_torch)

    def is_extent_of_output(self, size: str) -> bool:
        """By its name where the outputs' annotations have names, and else by its value."""
        if self._output_sizes:
            return size in self._output_sizes
        return any(self.sizes[size] in (each.shape or ()) for each in self.outputs)


def evaluate(spec: Any, sizes: Mapping[str, int], examples: Sequence[Any] | None, seed: int) -> Spec:
    if callable(spec):
        return _Function(spec, sizes, examples, seed).spec(examples is None, seed)
    given = examples or ()
    is_torch = any(map(_is_torch, given))
    if spec is None:
        inputs = [_operand(f"in{position}", value) for position, value in enumerate(given)]
        return Spec(
            _native.Spec.of_function("", list(sizes.items()), inputs, [], False, seed, None), is_torch
        )
    if not isinstance(spec, (str, os.PathLike)):
        raise TypeError(f"a spec is a function, or a .fuse program as text or in a file; not {spec!r}")
    text = str(os.fspath(spec))
    is_path = not isinstance(spec, str) or "\n" not in text
    program = _native.Program.load(text) if is_path else _native.Program.parse(text, "spec")
    if len(given) > len(program.inputs):
        raise TypeError(f"the spec has {len(program.inputs)} inputs, but {len(given)} were given")
    inputs = [_operand(each.name, value) for each, value in zip(program.inputs, given, strict=False)]
    return Spec(_native.Spec.of_program(program, list(sizes.items()), inputs, seed), is_torch)


class _Function:
    """A parameter that bears the name of a size takes its value, and is no input."""

    def __init__(
        self,
        function: Callable[..., Any],
        sizes: Mapping[str, int],
        examples: Sequence[Any] | None,
        seed: int,
    ) -> None:
        self._name = getattr(function, "__name__", "spec")
        self._function = function
        self._sizes = sizes
        self._signature = inspect.signature(function, eval_str=True)
        parameters = [each for each in self._signature.parameters.values() if each.name not in sizes]
        if examples is None:
            needed = [each for each in parameters if each.default is each.empty]
            self._inputs = _random_inputs(needed, sizes, seed)
            kinds = [_annotations.means_torch(each.annotation) for each in needed]
            self._examples: Sequence[Any] = list(map(_value, self._inputs, kinds))
        elif len(examples) > len(parameters):
            raise TypeError(f"{self._name} has {len(parameters)} inputs, but {len(examples)} were given")
        else:
            self._inputs = [_operand(a.name, b) for a, b in zip(parameters, examples, strict=False)]
            self._examples = examples
        self._outputs = self._call(self._examples)

    def spec(self, are_random: bool, seed: int) -> Spec:
        native = _native.Spec.of_function(
            self._name,
            list(self._sizes.items()),
            self._inputs,
            self._outputs,
            are_random,
            seed,
            self._evaluate,
        )
        returns = self._signature.return_annotation
        declared = filter(_annotations.describes_tensor, typing.get_args(returns) or [returns])
        named = {size for each in declared for size in _annotations.sizes_named(each)}
        return Spec(native, any(map(_is_torch, self._examples)), named)

    def _call(self, arguments: Sequence[Any]) -> list[Operand]:
        values = {each.name: value for each, value in zip(self._inputs, arguments, strict=True)}
        values.update(
            (size, value) for size, value in self._sizes.items() if size in self._signature.parameters
        )
        bound = inspect.BoundArguments(self._signature, collections.OrderedDict(values))
        try:
            returned = self._function(*bound.args, **bound.kwargs)
        except _tracing.NotTracing:  # it is written with the language's functions
            self._function = _jit.jit(self._function, math="portable")
            returned = self._function(*bound.args, **bound.kwargs)
        return _outputs(returned, self._signature.return_annotation, self._sizes, set(values))

    def _evaluate(self, *contents: bytes) -> list[bytes] | str:
        """The outputs for other inputs, or why there are none."""
        if list(contents) == [each.content for each in self._inputs]:
            return [each.content for each in self._outputs]
        arguments = [
            example if each.shape is None else _like(example, each._replace(content=content))
            for each, content, example in zip(self._inputs, contents, self._examples, strict=True)
        ]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # these inputs are meant to overflow
                outputs = self._call(arguments)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        if [each[:3] for each in outputs] != [each[:3] for each in self._outputs]:
            return "its outputs then have other shapes"
        return [each.content for each in outputs]


def _random_inputs(parameters: list[inspect.Parameter], sizes: Mapping[str, int], seed: int) -> list[Operand]:
    """They are those of a program that declares them, and computes nothing."""
    declared = [_declared(each.name, each.annotation, sizes) for each in parameters]
    with _tracing.tracing("spec") as builder:
        for each in declared:
            if each.shape is None:
                builder.scalar(each.name, each.dtype)
            else:
                builder.input(each.name, each.dtype, each.shape)
        builder.output("_unknown", builder.call("zeros", [(), "bool"], {}))
        program = builder.finish()
    return [Operand(*each) for each in _native.Spec.of_program(program, [], [], seed).inputs]


def _declared(name: str, annotation: Any, sizes: Mapping[str, int]) -> Operand:
    if annotation in (float, int, bool):
        return Operand(name, {float: "f32", int: "i32", bool: "bool"}[annotation], None)
    if not _annotations.describes_tensor(annotation):
        raise TypeError(
            f"the spec does not say what '{name}' is: annotate it as in "
            f'`{name}: jaxtyping.Float32[torch.Tensor, "N0"]`, or pass example inputs as `inputs=`'
        )
    return Operand(
        name, _annotations.dtypes_of(annotation)[0], _annotations.shape_of(name, annotation, sizes)
    )


def _is_torch(value: Any) -> bool:
    torch: Any = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _like(example: Any, operand: Operand) -> Any:
    if not _is_torch(example):
        return _value(operand, False)
    return _value(operand, True).to(example.device).requires_grad_(example.requires_grad)


def _value(operand: Operand, is_torch: bool) -> Any:
    """A dtype that NumPy lacks gives a tensor of PyTorch if that is in use, and else unsigned integers."""
    raw = numpy.frombuffer(operand.content, numpy.uint8).copy()
    dtype = _dtypes.LONG_NAMES[operand.dtype]
    torch: Any = sys.modules.get("torch")
    is_known = dtype in numpy.sctypeDict
    if torch and (not is_known or (is_torch and operand.shape is not None)):
        array = torch.empty(operand.shape or (), dtype=getattr(torch, dtype), device="cpu")
        array.flatten().view(torch.uint8).copy_(torch.from_numpy(raw))
    else:
        array = raw.view(dtype if is_known else f"u{_native.size_of(operand.dtype)}").reshape(
            operand.shape or ()
        )
    return array.item() if operand.shape is None else array


def _operand(name: str, value: Any, dtype: str | None = None) -> Operand:
    if type(value) in (float, int, bool):
        number = _declared(name, type(value), {})
        return Operand(
            name, number.dtype, None, numpy.array(value, _dtypes.LONG_NAMES[number.dtype]).tobytes()
        )
    torch: Any = sys.modules.get("torch")
    is_torch = _is_torch(value)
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
        if _annotations.describes_tensor(declared) and output.dtype not in _annotations.dtypes_of(declared):
            output = _operand(name, array, _annotations.dtypes_of(declared)[0])
        outputs.append(output)
    return outputs
