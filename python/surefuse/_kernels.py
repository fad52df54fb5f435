"""Turns a kernel of Triton, CUDA or PTX into what the checker launches."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surefuse._spec import Spec

# For sm_90 Triton would use `wgmma`, which the simulator lacks. Later GPUs run this PTX too.
_TRITON_ARCHITECTURE = 80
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


def prepare(kernel: Any, spec: Spec, blocks: Mapping[str, int]) -> Kernel:
    if isinstance(kernel, os.PathLike) or (isinstance(kernel, str) and kernel.endswith((".cu", ".ptx"))):
        return _from_text(os.fspath(kernel), Path(kernel).read_text(), blocks)
    if isinstance(kernel, str):
        return _from_text(None, kernel, blocks)
    if type(kernel).__module__.startswith("triton."):
        return _from_triton(kernel, spec, blocks)
    raise TypeError(f"a kernel is a @triton.jit function, CUDA or PTX text, or a path; not {kernel!r}")


def _from_text(file: str | None, text: str, blocks: Mapping[str, int]) -> Kernel:
    if re.search(r"^\s*\.version\s", text, re.MULTILINE):
        return Kernel(file or "kernel.ptx", text, True)
    # Block sizes are macros, unless the source declares the name itself.
    declared = set(re.findall(r"\b(?:define|int|unsigned|long|auto|\w+_t)\s+(?=(\w+))", text))
    definitions = [f"{name}={size}" for name, size in blocks.items() if name not in declared]
    return Kernel(file or "kernel.cu", text, False, definitions)


def _from_triton(kernel: Any, spec: Spec, blocks: Mapping[str, int]) -> Kernel:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    while not isinstance(kernel, triton.JITFunction):  # an autotuner, or the interpreter's wrapper
        kernel = kernel.fn if hasattr(kernel, "fn") else triton.JITFunction(kernel)
    signature, constants, arguments = _bind_triton(kernel, spec, blocks)
    compiled = triton.compile(
        ASTSource(kernel, signature, constants),
        target=GPUTarget("cuda", _TRITON_ARCHITECTURE, 32),
        options={name: blocks[name] for name in TRITON_OPTIONS if name in blocks},
    )
    ptx = compiled.asm["ptx"]
    # Triton appends pointers to scratch memory, which only tensor maps and its profiler use.
    parameters = ptx.partition(".entry")[2].partition(")")[0].count(".param")
    arguments += ["0"] * (parameters - len(arguments))
    return Kernel(f"{kernel.__name__}.ptx", ptx, True, (), arguments, compiled.metadata.shared)


def _bind_triton(
    kernel: Any, spec: Spec, blocks: Mapping[str, int]
) -> tuple[dict[str, str], dict[str, Any], list[str]]:
    """Sizes, block sizes and the spec's numbers go by name. Its tensors fill the rest, in order."""
    numbers = {each.name: each for each in spec.inputs if each.shape is None}
    tensors = [each for each in (*spec.inputs, *spec.outputs) if each.shape is not None]
    known = {**spec.sizes, **blocks}
    signature: dict[str, str] = {}
    constants: dict[str, Any] = {}
    arguments: list[str] = []
    pointers: list[str] = []
    for parameter in kernel.params:
        name = parameter.name
        if name in numbers:
            signature[name] = _TRITON_DTYPES.get(numbers[name].dtype, numbers[name].dtype)
            arguments.append(name)
        elif name in known and not parameter.is_constexpr:
            signature[name] = "i32" if abs(known[name]) < 2**31 else "i64"
            arguments.append(name if name in spec.sizes else str(known[name]))
        elif name in known or parameter.has_default:
            signature[name], constants[name] = "constexpr", known.get(name, parameter.default)
        elif parameter.is_constexpr:
            raise TypeError(f"{kernel.__name__} needs a value for {name}: give it in `blocks`")
        else:
            pointers.append(name)
            if len(pointers) <= len(tensors):
                tensor = tensors[len(pointers) - 1]
                signature[name] = "*" + _TRITON_DTYPES.get(tensor.dtype, tensor.dtype)
                arguments.append(tensor.name)
    if len(pointers) != len(tensors):
        raise TypeError(
            f"the spec's tensors are ({', '.join(each.name for each in tensors)}), but the parameters of "
            f"{kernel.__name__} that `sizes` and `blocks` do not name are ({', '.join(pointers)})"
        )
    return signature, constants, arguments
