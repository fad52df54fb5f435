"""Works out a kernel's grid from the names of its sizes and block sizes."""

import re
from collections.abc import Mapping

from surefuse._spec import Spec

TRITON_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_DEFAULT_TILE = 32
_NUMBERED_TILES = {"N0": "B0", "N1": "B1", "N2": "B2"}
_TILE_PREFIXES = ("", "B", "B_", "BLOCK_", "BLOCK_SIZE_", "TILE_")


def default_blocks(sizes: Mapping[str, int], blocks: Mapping[str, int]) -> dict[str, int]:
    return {b: _DEFAULT_TILE for n, b in _NUMBERED_TILES.items() if n in sizes and not {b, n} & blocks.keys()}


def axes_read(code: str, registers: str) -> int | None:
    """Up to the last axis of these built-in variables that the code names."""
    return max(
        ("xyz".index(axis) + 1 for axis in re.findall(rf"(?:{registers})\.([xyz])\b", code)), default=None
    )


def tiles(spec: Spec, blocks: Mapping[str, int], axes: int, is_certain: bool) -> list[tuple[str, int]]:
    """In the order of the sizes. B0 covers N0, BLOCK_M covers M, and a lone block size the first size.

    The kernel reads so many `axes` of its grid, and loops over the other tiles itself. Unless that
    `is_certain`, only the tiles that look reduced are left out.
    """
    sizes = spec.sizes
    blocks = {name: size for name, size in blocks.items() if name not in TRITON_OPTIONS}
    numbered = [size for size in _NUMBERED_TILES if size in sizes]
    found: list[tuple[str, int]] = []
    for size in sorted(sizes) if len(numbered) == len(sizes) else sizes:
        names = [_NUMBERED_TILES.get(size), size, *(prefix + size.upper() for prefix in _TILE_PREFIXES)]
        found += [(size, blocks[name]) for name in names if name in blocks][:1]
    found = found or list(zip(sizes, list(blocks.values())[:1], strict=False))

    def signs_of_reduction(tile: tuple[str, int]) -> tuple[bool, ...]:
        size = tile[0]
        return (
            not spec.is_extent_of_output(size),
            bool(numbered) and size not in numbered,
            size.upper() == "K",
        )

    while len(found) > axes:
        likeliest = max(reversed(found), key=signs_of_reduction)
        if not is_certain and not any(signs_of_reduction(likeliest)):
            break
        found.remove(likeliest)
    return sorted(found) if all(size in numbered for size, _ in found) else found
