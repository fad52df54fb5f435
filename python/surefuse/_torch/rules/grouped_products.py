"""Grouped products, whose offsets stay on the device.

Each group's rows are cut into blocks. One batched product multiplies every block by its group's matrix,
which it reads in place. A row's chain along K is that of any product, so its neighbours change no bit of it.
"""

from typing import Any

from surefuse import _functions as sf
from surefuse._torch import experts  # noqa: F401  (it defines an operator)
from surefuse._torch.rules.indexing import padded
from surefuse._torch.rules.products import product
from surefuse._torch.rules.registry import EagerRaises, Kind, Type, rule
from surefuse._tracing import Tensor, call

_ROWS_MULTIPLE, _MOST_ROWS = 8, 128


@rule("_grouped_mm surefuse.grouped_mm", Kind.PRODUCT)
def _multiply_groups(
    out: Type, a: Tensor, b: Tensor, offs: Any = None, bias: Any = None, out_dtype: Any = None, *, tf32: bool
) -> Any:
    if bias is not None:
        raise EagerRaises("it takes no bias")
    if a.ndim == 3:
        return product(a, b, tf32)
    rows, groups = a.shape[0], b.shape[0]
    ends = offs.astype("i64")
    starts = padded(ends, 0, 1, groups)
    ends = call("require", ends, (starts <= ends) & (ends <= rows), "index")
    row = sf.iota(rows)
    group = _count_up_to(ends, row)
    if isinstance(rows, int) and isinstance(groups, int) and 2 * rows <= groups:
        result = _times_matrices(a[:, None], b, group, tf32)[:, 0]
    else:
        result = _in_blocks(a, b, starts, ends, group, tf32)
    # Eager leaves the rows past the last group undefined.
    return sf.where((group < groups)[:, None], result.astype(out.dtype), 0)


def _in_blocks(a: Tensor, b: Tensor, starts: Tensor, ends: Tensor, group: Tensor, tf32: bool) -> Any:
    rows, groups = a.shape[0], b.shape[0]
    # Twice the mean, so that few groups need their matrix twice.
    height: Any = sf.minimum((2 * rows // groups // _ROWS_MULTIPLE + 1) * _ROWS_MULTIPLE, _MOST_ROWS)
    blocks: Any = sf.minimum((rows + groups * (height - 1)) // height, rows)
    counts = (ends - starts + (height - 1)) // height
    block_ends = sf.cumsum(counts, 0)
    shifts = (block_ends - counts) * height - starts  # from a row to its place among all blocks

    owner = _count_up_to(block_ends, sf.iota(blocks))
    source = sf.iota(blocks * height).reshape([blocks, height]) - _pick(shifts, owner)[:, None]
    # What fills up a block is multiplied for nothing.
    results = _times_matrices(_pick(a, source), b, owner, tf32).astype(a.dtype)
    return _pick(results.flatten(0, 1), sf.iota(rows) + _pick(shifts, group))


def _times_matrices(blocks: Tensor, b: Tensor, owner: Tensor, tf32: bool) -> Any:
    return product(blocks, _pick(b, owner), tf32)


def _pick(x: Tensor, index: Any) -> Any:
    """Past the end, the last."""
    return sf.index_select(x, 0, sf.minimum(index, x.shape[0] - 1))


def _count_up_to(bounds: Tensor, positions: Tensor) -> Any:
    return sf.sum((bounds <= positions[:, None]).astype("i32"), [1])
