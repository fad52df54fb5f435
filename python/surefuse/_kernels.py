"""Turns a kernel of Triton, CUDA or PTX into what the checker launches."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surefuse._spec import Operand, Spec

# For later targets Triton would use `tcgen05`, which the simulator lacks. They run the PTX of sm_80 too.
_TRITON_ARCHITECTURES = {"sim": 90, "sim:sm_90": 90, "sim:sm_90a": 90}
_OTHER_ARCHITECTURE = 80
_TRITON_DIVISOR = 16
# By the code that a kernel gives to `tensormap.replace`.
_SWIZZLE_BYTES = (0, 32, 64, 128)
_TRITON_DTYPES = {
    "bool": "u1",
    "f16": "fp16",
    "f32": "fp32",
    "f64": "fp64",
    "f8e4m3": "fp8e4nv",
    "f8e5m2": "fp8e5",
}
TRITON_OPTIONS = ("num_warps", "num_stages")


@dataclass(frozen=True)
class Kernel:
    file: str
    text: str
    is_ptx: bool
    definitions: Sequence[str] = ()
    arguments: Sequence[str] | None = None
    shared_bytes: int = 0


def prepare(
    kernel: Any,
    spec: Spec,
    blocks: Mapping[str, int],
    descriptors: Mapping[str, Sequence[int]],
    programs: int,
    device: str,
) -> Kernel:
    """`programs` is the number of blocks in the grid."""
    if type(kernel).__module__.startswith("triton."):
        architecture = _TRITON_ARCHITECTURES.get(device, _OTHER_ARCHITECTURE)
        return _from_triton(kernel, spec, blocks, descriptors, programs, architecture)
    if descriptors:
        raise TypeError("`descriptors` are for a @triton.jit function")
    if isinstance(kernel, os.PathLike) or (isinstance(kernel, str) and kernel.endswith((".cu", ".ptx"))):
        return _from_text(os.fspath(kernel), Path(kernel).read_text(), blocks)
    if isinstance(kernel, str):
        return _from_text(None, kernel, blocks)
    raise TypeError(f"a kernel is a @triton.jit function, CUDA or PTX text, or a path; not {kernel!r}")


def _from_text(file: str | None, text: str, blocks: Mapping[str, int]) -> Kernel:
    if re.search(r"^\s*\.version\s", text, re.MULTILINE):
        return Kernel(file or "kernel.ptx", text, True)
    # Block sizes are macros, unless the source declares the name itself.
    declared = set(re.findall(r"\b(?:define|int|unsigned|long|auto|\w+_t)\s+(?=(\w+))", text))
    definitions = [f"{name}={size}" for name, size in blocks.items() if name not in declared]
    return Kernel(file or "kernel.cu", text, False, definitions)


def _from_triton(
    kernel: Any,
    spec: Spec,
    blocks: Mapping[str, int],
    descriptors: Mapping[str, Sequence[int]],
    programs: int,
    architecture: int,
) -> Kernel:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    while not isinstance(kernel, triton.JITFunction):  # an autotuner, or the interpreter's wrapper
        kernel = kernel.fn if hasattr(kernel, "fn") else triton.JITFunction(kernel)
    signature, constants, bound = _bind_triton(kernel, spec, blocks)
    for name, box in descriptors.items():
        if not signature.get(name, "").startswith("*"):
            raise TypeError(f"`descriptors` names {name!r}, which is no tensor of {kernel.__name__}")
        signature[name] = f"tensordesc<{signature[name][1:]}{list(box)}>"
    # Told this, as its launcher tells it, Triton loads vectors and pipelines its loops.
    sizes = {**spec.sizes, **blocks}
    multiples = {
        (index,): [["tt.divisibility", _TRITON_DIVISOR]]
        for index, (name, kind) in enumerate(signature.items())
        if kind.startswith("*") or (kind != "constexpr" and sizes.get(name, 1) % _TRITON_DIVISOR == 0)
    }
    compiled = triton.compile(
        ASTSource(kernel, signature, constants, multiples),
        target=GPUTarget("cuda", architecture, 32),
        options={name: blocks[name] for name in TRITON_OPTIONS if name in blocks},
    )
    tensors = {each.name: each for each in (*spec.inputs, *spec.outputs)}
    layouts = iter(getattr(compiled.metadata, "tensordesc_meta", None) or ())
    arguments: list[str] = []
    for name, word in bound.items():
        arguments += _descriptor(tensors[word], next(layouts, None)) if name in descriptors else [word]
    # Triton appends a pointer to memory for the tensor maps that a kernel makes, and one for its profiler.
    if scratch := getattr(compiled.metadata, "global_scratch_size", 0):
        arguments.append(f"scratch:{scratch * programs}")
    ptx = compiled.asm["ptx"]
    parameters = ptx.partition(".entry")[2].partition(")")[0].count(".param")
    arguments += ["0"] * (parameters - len(arguments))
    return Kernel(f"{kernel.__name__}.ptx", ptx, True, (), arguments, compiled.metadata.shared)


def _descriptor(tensor: Operand, layout: Mapping[str, Any] | None) -> list[str]:
    """The arguments that Triton makes of a `TensorDescriptor`: its map, its shape and its strides."""
    if layout is None:
        raise ValueError("`descriptors` need a simulated sm_90")
    shape = tensor.shape or ()
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    box = "x".join(map(str, layout["block_size"]))
    return [
        f"map:{tensor.name}:{box}:swizzle={_SWIZZLE_BYTES[layout['swizzle']]}",
        *map(str, (*shape, *strides)),
    ]


def _bind_triton(
    kernel: Any, spec: Spec, blocks: Mapping[str, int]
) -> tuple[dict[str, str], dict[str, Any], dict[str, str]]:
    """Sizes, block sizes and the spec's numbers go by name. Its tensors fill the rest, in order."""
    numbers = {each.name: each for each in spec.inputs if each.shape is None}
    tensors = [each for each in (*spec.inputs, *spec.outputs) if each.shape is not None]
    known = {**spec.sizes, **blocks}
    signature: dict[str, str] = {}
    constants: dict[str, Any] = {}
    arguments: dict[str, str] = {}
    pointers: list[str] = []
    for parameter in kernel.params:
        name = parameter.name
        if name in numbers:
            signature[name] = _TRITON_DTYPES.get(numbers[name].dtype, numbers[name].dtype)
            arguments[name] = name
        elif name in known and not parameter.is_constexpr:
            signature[name] = "i32" if abs(known[name]) < 2**31 else "i64"
            arguments[name] = name if name in spec.sizes else str(known[name])
        elif name in known or parameter.has_default:
            signature[name], constants[name] = "constexpr", known.get(name, parameter.default)
        elif parameter.is_constexpr:
            raise TypeError(f"{kernel.__name__} needs a value for {name}: give it in `blocks`")
        else:
            pointers.append(name)
            if len(pointers) <= len(tensors):
                tensor = tensors[len(pointers) - 1]
                signature[name] = "*" + _TRITON_DTYPES.get(tensor.dtype, tensor.dtype)
                arguments[name] = tensor.name
    if len(pointers) != len(tensors):
        raise TypeError(
            f"the spec's tensors are ({', '.join(each.name for each in tensors)}), but the parameters of "
            f"{kernel.__name__} that `sizes` and `blocks` do not name are ({', '.join(pointers)})"
        )
    return signature, constants, arguments
