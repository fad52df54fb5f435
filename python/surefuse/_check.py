"""`surefuse.check`: judges a hand-written GPU kernel against a Python function, with no GPU."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from surefuse import _devices, _kernels, _native, _spec

_DEFAULT_TILE = 32
_NUMBERED_TILES = {"N0": "B0", "N1": "B1", "N2": "B2"}
_TILE_PREFIXES = ("", "B", "B_", "BLOCK_", "BLOCK_SIZE_", "TILE_")


@dataclasses.dataclass(frozen=True, repr=False)
class CheckResult:
    """True if the kernel passed. Each finding is as in the JSON of `surefuse check`, and has a "kind"."""

    passed: bool
    findings: list[dict[str, Any]]
    text: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        kinds = dict.fromkeys(finding["kind"] for finding in self.findings)
        return "<passed>" if self.passed else f"<failed: {', '.join(kinds)}>"


def check(
    kernel: Any,
    spec: Callable[..., Any],
    sizes: Mapping[str, int] | None = None,
    blocks: Mapping[str, int] | None = None,
    log: bool = False,
    device: str = "sim",
    *,
    inputs: Sequence[Any] | None = None,
    grid: Sequence[int] | None = None,
    descriptors: Mapping[str, Sequence[int]] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> CheckResult:
    """Runs `kernel` in the simulator, compares its results with those of `spec`, and prints the report.

    `kernel` is a `@triton.jit` function, or CUDA or PTX as text or in a file. It takes the spec's inputs, its
    outputs, and the `sizes`. Inputs are random, of the types that the spec's jaxtyping annotations give,
    unless `inputs` has examples. The grid covers each size that has a block size, unless `grid` gives it.
    `descriptors` has the block shape of each parameter that a Triton kernel takes as a tensor descriptor.
    """
    sizes, blocks = dict(sizes or {}), dict(blocks or {})
    for name, value in (sizes | blocks).items():
        if not isinstance(value, int) or value < 0:
            raise ValueError(f"{name} must be an integer that is not negative, but is {value!r}")
    if grid is not None and not (1 <= len(grid) <= 3 and all(0 < extent < 2**31 for extent in grid)):
        raise ValueError(f"a grid has one to three positive extents, but this is {grid!r}")
    blocks |= {
        b: _DEFAULT_TILE for n, b in _NUMBERED_TILES.items() if n in sizes and not {b, n} & set(blocks)
    }

    evaluated = _spec.evaluate(spec, sizes, inputs)
    constants = {name: size for name, size in blocks.items() if name not in sizes}
    tiles = [] if grid else _tiles(sizes, blocks)
    programs = math.prod(grid or [max(math.ceil(sizes[name] / max(size, 1)), 1) for name, size in tiles])
    launch = _kernels.prepare(kernel, evaluated, constants, descriptors or {}, programs, device)
    _devices.load_nvrtc()
    text, details = _native.check_kernel(
        **dataclasses.asdict(launch),
        grid=[*(grid or ()), 1, 1, 1][:3],
        tiles=tiles,
        rtol=rtol,
        atol=atol,
        device=device,
        spec=evaluated.program(),
        symbols=list(sizes.values()),
        inputs=[each.content for each in evaluated.inputs],
        expected=[each.content for each in evaluated.outputs],
        log=log,
    )
    print(text, end="")
    report = json.loads(details)
    return CheckResult(report["passed"], report["findings"], text)


def _tiles(sizes: dict[str, int], blocks: dict[str, int]) -> list[tuple[str, int]]:
    """In the order of the sizes. B0 covers N0, BLOCK_M covers M, and a lone block size the first size."""
    tiles = []
    for size in sorted(sizes) if sizes.keys() <= _NUMBERED_TILES.keys() else sizes:
        names = [_NUMBERED_TILES.get(size), size, *(prefix + size.upper() for prefix in _TILE_PREFIXES)]
        tiles += [(size, blocks[name]) for name in names if name in blocks][:1]
    others = [size for name, size in blocks.items() if name not in _kernels.TRITON_OPTIONS]
    return tiles or list(zip(sizes, others[:1], strict=False))
