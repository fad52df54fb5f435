"""Takes apart the composite products whose parts PyTorch would choose by the batch size or the strides.

Those parts round differently, so here the choice follows neither.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils._pytree import tree_leaves

from surefuse._torch import dispatching, products

aten = torch.ops.aten


@contextlib.contextmanager
def traced_alike(policy: products.Policy) -> Iterator[None]:
    ours: dict[Any, Any] = {
        aten.linear.default: _linear,
        aten.matmul.default: _matmul,
        aten.tensordot.default: _tensordot,
        aten.linalg_multi_dot.default: _multi_dot,
    }
    with contextlib.ExitStack() as stack:
        for operator, function in ours.items():
            trace = functools.partial(_trace, policy, dispatching.pytorchs_parts(operator), function)
            stack.enter_context(dispatching.traced_as(operator, trace))
        yield


def _trace(policy: products.Policy, pytorchs: Any, function: Any, *arguments: Any) -> Any:
    """`function` gives None where PyTorch's parts serve, or where PyTorch should raise its error."""
    tensors = [each for each in tree_leaves(arguments) if isinstance(each, Tensor)]
    is_plain = all(map(dispatching.is_ordinary, tensors)) and len({each.dtype for each in tensors}) == 1
    result = function(*arguments) if is_plain and not policy.leaves_products_of(tensors[0]) else None
    return pytorchs(*arguments) if result is None else result


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """PyTorch rounds before it adds the bias unless `x` is contiguous, as `x[:, -1:]` is in a batch of 1."""
    if bias is None or x.itemsize != 2 or x.ndim in (0, 2) or weight.ndim != 2 or bias.ndim > x.ndim:
        return None
    shape = (*x.shape[:-1], weight.shape[0])
    if not all(guard_or_false(a == 1) or a == b for a, b in zip(bias.shape[::-1], shape[::-1], strict=False)):
        return None
    rows = x.flatten(0, -2) if x.ndim > 1 else x[None]
    biases = bias.expand(shape).flatten(0, -2) if bias.ndim > 1 else bias
    return torch.addmm(biases, rows, weight.t()).view(shape)


def _matmul(a: Tensor, b: Tensor) -> Tensor | None:
    """With a vector, PyTorch takes `mv` if the strides let it flatten the matrices, and else `bmm`."""
    if a.ndim == 1 and b.ndim > 2:
        a, b = b.mT, a
    if a.ndim < 3 or b.ndim != 1 or a.shape[-1] != b.shape[0]:
        return None
    return torch.mv(a.flatten(0, -2), b).view(a.shape[:-1])


def _tensordot(a: Tensor, b: Tensor, of_a: Sequence[int], of_b: Sequence[int]) -> Tensor | None:
    """For a result of one element, PyTorch takes a dot product or a sum, where it otherwise takes `mm`."""
    if not of_a or not all(-x.ndim <= axis < x.ndim for x, axes in ((a, of_a), (b, of_b)) for axis in axes):
        return None
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        return None
    left, right = (x.movedim(tuple(axes), tuple(range(len(axes)))) for x, axes in ((a, of_a), (b, of_b)))
    shape = (*left.shape[len(of_a) :], *right.shape[len(of_b) :])
    if not guard_or_false(math.prod(shape) == 1):
        return None
    row, column = left.flatten(), right.flatten()
    return torch.mm(row[None], column[:, None]).view(shape) if shape else torch.dot(row, column)


def _multi_dot(factors: Sequence[Tensor]) -> Tensor | None:
    """In the order that would take the least work if the first factor, which has the batch, were square."""
    ranks = [each.ndim for each in factors]
    if len(factors) < 3 or set(ranks[1:-1]) != {2} or not {ranks[0], ranks[-1]} <= {1, 2}:
        return None
    inner = [each.shape[0] for each in factors[1:]]
    extents = [inner[0], *inner, math.prod(factors[-1].shape[1:])]

    @functools.cache
    def best(first: int, end: int) -> tuple[int, int]:
        """The least work for these factors, and where it cuts them. Among equals, from left to right."""
        if end - first == 1:
            return 0, end
        outer = extents[first] * extents[end]
        cuts = range(end - 1, first, -1)
        choices = [(best(first, cut)[0] + best(cut, end)[0] + outer * extents[cut], cut) for cut in cuts]
        return min(choices, key=lambda choice: choice[0])

    def product(first: int, end: int) -> Tensor:
        _, cut = best(first, end)
        return factors[first] if cut == end else product(first, cut) @ product(cut, end)

    return product(0, len(factors))
