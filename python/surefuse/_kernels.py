"""Turns a kernel of Triton, CUDA or PTX into the launches that the checker makes."""

import dataclasses
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from surefuse import _grid, _native
from surefuse._spec import Spec

Axes = tuple[int, int, int]
Grid = int | Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]

_GPU_TARGET = "sm_80"  # its PTX runs on later GPUs too


@dataclasses.dataclass(frozen=True)
class Launch:
    file: str
    text: str
    is_ptx: bool
    definitions: Sequence[str] = ()
    arguments: str | None = None
    shared_bytes: int = 0
    grid: Axes = (1, 1, 1)
    tiles: Sequence[tuple[str, int]] = ()
    cluster: Axes | None = None
    configuration: str = ""


def axes_of(what: str, extents: int | Sequence[int]) -> Axes:
    listed = [extents] if isinstance(extents, int) else list(extents)
    if not (1 <= len(listed) <= 3 and all(isinstance(each, int) and 0 < each < 2**31 for each in listed)):
        raise ValueError(f"a {what} has one to three positive extents, but this is {extents!r}")
    x, y, z = [*listed, 1, 1][:3]
    return x, y, z


def is_triton(kernel: Any) -> bool:
    return any(kind.__module__.startswith("triton.") for kind in type(kernel).__mro__)


def from_text(kernel: Any, spec: Spec, blocks: Mapping[str, int], grid: Grid | None) -> Launch:
    if isinstance(kernel, os.PathLike) or (
        isinstance(kernel, str) and kernel.endswith((".cu", ".cuh", ".ptx"))
    ):
        file = os.fspath(kernel)
        text = _native.as_utf8(Path(file).read_bytes(), file).decode(errors="replace")
    elif isinstance(kernel, str):
        file, text = None, kernel
    else:
        raise TypeError(f"a kernel is a @triton.jit function, CUDA or PTX text, or a path; not {kernel!r}")

    blocks = {**blocks, **_grid.default_blocks(spec.sizes, blocks)}
    if re.search(r"^\s*\.version\s", text, re.MULTILINE):
        launch = Launch(file or "kernel.ptx", text, True)
    else:
        # Block sizes are macros, unless the source declares the name itself.
        taken = {*spec.sizes, *re.findall(r"\b(?:define|int|unsigned|long|auto|\w+_t)\s+(?=(\w+))", text)}
        definitions = [f"{name}={size}" for name, size in blocks.items() if name not in taken]
        launch = Launch(file or "kernel.cu", text, False, definitions)
    if grid is not None:
        return dataclasses.replace(launch, grid=_given_grid(grid, {**spec.sizes, **blocks}))
    # A header or a library may read more axes than the text shows.
    axes = _grid.axes_read(text, "blockIdx|threadIdx|%ctaid|%tid") or 3
    return dataclasses.replace(launch, tiles=_grid.tiles(spec, blocks, axes, is_certain=False))


def from_triton(
    kernel: Any,
    spec: Spec,
    blocks: Mapping[str, int],
    grid: Grid | None,
    items: Sequence[str] | None,
    descriptors: Mapping[str, Sequence[int]],
    device: str,
) -> list[Launch]:
    """One for each configuration of an autotuned kernel."""
    from surefuse._triton import binding

    target = (device.partition(":")[2] or "sm_90") if device.startswith("sim") else _GPU_TARGET
    defaults = _grid.default_blocks(spec.sizes, blocks)
    launches = []
    for launch, arguments, meta in binding.record_launches(
        kernel, spec, blocks, defaults, items, descriptors, target
    ):
        if grid is None:
            chosen = {name: value for name, value in meta.items() if _is_block_size(name, value, spec)}
            axes = _grid.axes_read(launch.ptx, "%ctaid|%clusterid") or 0
            tiles = _grid.tiles(spec, {**blocks, **defaults, **chosen}, axes, is_certain=True)
            x, y, z = axes_of(
                "grid", [max(-(-spec.sizes[size] // max(tile, 1)), 1) for size, tile in tiles] or 1
            )
        else:
            x, y, z = _given_grid(grid, meta)
        extents = x * launch.cluster, y, z
        # Triton appends a pointer for the tensor maps that a kernel makes, and one for its profiler.
        if launch.scratch_bytes:
            arguments.append(f"scratch:{launch.scratch_bytes * math.prod(extents)}")
        parameters = launch.ptx.partition(".entry")[2].partition(")")[0].count(".param")
        arguments += ["0"] * (parameters - len(arguments))
        launches.append(
            Launch(
                file=f"{launch.name}.ptx",
                text=launch.ptx,
                is_ptx=True,
                arguments=",".join(arguments),
                shared_bytes=launch.shared_bytes,
                grid=extents,
                cluster=(launch.cluster, 1, 1) if launch.cluster > 1 else None,
                configuration=launch.configuration,
            )
        )
    return launches


def _given_grid(grid: Grid, meta: dict[str, Any]) -> Axes:
    return axes_of("grid", grid(meta) if callable(grid) else grid)


def _is_block_size(name: str, value: Any, spec: Spec) -> bool:
    is_other = name in spec.sizes or name in spec.numbers
    return type(value) is int and not is_other and re.match("B|TILE|.*BLOCK", name) is not None
