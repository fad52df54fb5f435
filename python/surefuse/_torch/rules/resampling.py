"""Interpolation along one axis, and its gradient as a gather, which needs no atomics.

Positions and weights are computed in floating point, as eager computes them. Enlarging by a power of two is
exact there, so that case is written with views, gives the same bits, and loads whole vectors.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import padded
from surefuse._torch.rules.windows import Axis, repeated, stacked, total
from surefuse._tracing import Tensor

# How many elements of the source each result takes.
TAPS = {"nearest": 1, "nearest-exact": 1, "linear": 2, "cubic": 4}
MOST_UNROLLED = 33  # a linear enlargement by 16
# Up to here a position is within a quarter of its exact value, which the gradient relies on.
LONGEST_AXIS = 2**20

_CUBIC_SLOPE = -0.75


@dataclass(frozen=True)
class Resampling:
    axis: int  # from the end
    mode: str
    aligns_corners: bool
    source: Any  # the extents
    target: Any
    scale: float | None  # if the user gave one
    dtype: str  # of positions and weights

    def forward(self, x: Tensor, rest: Callable[[Tensor], Any]) -> Any:
        """`rest` resamples the other axes of each tap, so that nothing that is computed is used twice."""
        if self._factor == 1:
            return rest(x)
        base, weights = self._locate(sf.iota(self.target))
        if self._factor is None:
            places = (sf.clamp(base + tap, 0, self._last) for tap in self._taps)
            values = [rest(sf.index_select(x, self.axis, place)) for place in places]
        else:
            values = self._enlarged(x, rest)
        if len(values) == 1:
            return values[0]
        result = values[0] * self._spread(weights[0])
        for value, weight in zip(values[1:], weights[1:], strict=True):
            result = sf.fma(value, self._spread(weight), result)
        # Eager copies, and so does not turn an infinity's neighbours into NaN.
        return _where(self._is_copy, values[self._taps.index(0)], result)

    def backward(self, grad: Tensor, count: Any) -> Any:
        """No more than `count` consecutive results take from one element."""
        if self._factor == 1:
            return grad + 0.0
        result: Any = 0.0
        is_unrolled = isinstance(count, int) and count <= MOST_UNROLLED
        if is_unrolled and self._factor:
            for value, weight in self._window(grad, self._factor):
                result = sf.fma(value, self._spread(weight).astype(value.dtype), result)
            return result

        # Tables, with a row for each of an element's candidates.
        element = sf.iota(self.source)
        users = self._first_user(element) + sf.iota(count).astype("i32")[:, None]
        base, of_taps = self._locate(users)
        weights = sf.where(
            users < self.target, self._gathered(element, base - element.astype("i32"), of_taps), 0
        )
        users = sf.minimum(users, sf.cast(self.target - 1, "i32"))
        if not is_unrolled:
            weights = weights.T.reshape([self.source, *[1] * (-1 - self.axis), count])
            return sf.where(weights == 0, 0, stacked(grad, self.axis, users.T) * weights).sum(-1) + 0.0
        for k in range(count):
            value, weight = sf.index_select(grad, self.axis, users[k]), self._spread(weights[k])
            # A candidate that took nothing may be infinite.
            result = sf.fma(sf.where(weight == 0, 0, value), weight.astype(value.dtype), result)
        return result

    @property
    def _taps(self) -> range:
        """Where they lie from the element at or before the position."""
        count = TAPS[self.mode]
        return range(-((count - 1) // 2), count // 2 + 1)

    @property
    def _last(self) -> Any:
        return sf.cast(self.source - 1, "i32")

    @property
    def _is_copy(self) -> Any:
        return TAPS[self.mode] > 1 and self.source == self.target

    @property
    def _factor(self) -> int | None:
        """The power of two by which it is known to enlarge."""
        is_static = isinstance(self.source, int) and isinstance(self.target, int)
        if is_static and self._is_copy:
            return 1
        ratio = self.scale or (self.target / self.source if is_static else 0)
        is_power = ratio >= 1 and math.frexp(ratio)[0] == 0.5
        return int(ratio) if is_power and not self.aligns_corners else None

    @property
    def _margins(self) -> tuple[float, float]:
        """Result i lies at `(i + first) * step - second` in the source."""
        if self.aligns_corners or self.mode == "nearest":
            return 0.0, 0.0
        return 0.5, 0.0 if self.mode == "nearest-exact" else 0.5

    def _step(self) -> Any:
        source, target = self.source, self.target
        if self.aligns_corners:
            source, target = (source - 1) * sf.minimum(target - 1, 1), sf.maximum(target - 1, 1)
        elif self.scale:
            return sf.cast(1 / self.scale, self.dtype)
        return sf.fence(sf.cast(source, self.dtype) / sf.cast(target, self.dtype))

    def _locate(self, results: Any) -> tuple[Any, list[Any]]:
        """The element at or before each of these results, and the weights of its taps."""
        if (factor := self._factor) is None:
            first, second = self._margins
            position = sf.fma(results.astype(self.dtype) + first, self._step(), -second)
            base, fraction = sf.floor(position).astype("i32"), position - sf.floor(position)
        else:
            lead = 2 * factor  # keeps the numbers positive, even for a gradient's first user
            moved = results + (lead - self._shift)
            base = (sf.trunc_divide(moved, factor) - lead // factor).astype("i32")
            fraction = (sf.fmod(moved, factor).astype(self.dtype) + 0.5) * (1 / factor)
        return base, _weights(TAPS[self.mode], fraction)

    @property
    def _shift(self) -> int:
        """When it enlarges by a power of two, the first result that lies at or after the first element."""
        return (self._factor or 0) // 2 if TAPS[self.mode] > 1 else 0

    def _enlarged(self, x: Tensor, rest: Callable[[Tensor], Any]) -> list[Any]:
        factor, results = self._factor or 1, self._spread(sf.iota(self.target))
        starts = [self._shift - tap * factor for tap in self._taps]
        values = [
            rest(padded(repeated(x, self.axis, factor), self.axis, start, self.target)) for start in starts
        ]
        # A tap past an end repeats the one beside it.
        for i in reversed(range(len(values) // 2)):
            values[i] = sf.where(results >= starts[i], values[i], values[i + 1])
        for i in range(max(len(values) // 2, 1), len(values)):
            values[i] = sf.where(results < starts[i] + self.source * factor, values[i], values[i - 1])
        return values

    def _first_user(self, element: Any) -> Any:
        first, second = self._margins
        step = self._step()
        exact = (element.astype(self.dtype) + (second - self._taps[-1])) / step - first
        return sf.where((step > 0) & (exact > 0), sf.ceil(exact - 0.25), 0).astype("i32")

    def _window(self, grad: Tensor, factor: int) -> Iterator[tuple[Any, Any]]:
        """In order, the gradients of the results that take from each element, and their weights."""
        window = Axis(self.axis, TAPS[self.mode] * factor, factor, self._taps[-1] * factor - self._shift)
        for k in range(window.size):
            base, phase = divmod(k - window.padding - self._shift, factor)
            weights = _weights(TAPS[self.mode], sf.cast((phase + 0.5) / factor, self.dtype))
            yield window.tap(grad, k, self.source, 0), self._gathered(sf.iota(self.source), base, weights)

    def _gathered(self, element: Any, base: Any, weights: Sequence[Any]) -> Any:
        """An element's weight in a result whose base is so far from it. An end stands for all past it."""
        terms = []
        for tap, weight in zip(self._taps, weights, strict=True):
            not_before = _where(base + tap >= 0, True, element < 1)
            not_after = _where(base + tap <= 0, True, element >= self.source - 1)
            terms.append(_where(not_before & not_after, weight, 0))
        return total(terms)

    def _spread(self, vector: Any) -> Any:
        return vector.reshape([*vector.shape, *[1] * (-1 - self.axis)])


def _where(condition: Any, a: Any, b: Any) -> Any:
    return (a if condition else b) if isinstance(condition, bool) else sf.where(condition, a, b)


def _weights(count: int, fraction: Any) -> list[Any]:
    if count == 1:
        return [sf.cast(1, fraction.dtype)]
    if count == 2:
        return [1 - fraction, fraction]
    a = _CUBIC_SLOPE
    near, far = (a + 2, -(a + 3), 0, 1), (a, -5 * a, 8 * a, -4 * a)
    distances = (fraction + 1, fraction, 1 - fraction, 2 - fraction)
    return [_polynomial(each, x) for each, x in zip((far, near, near, far), distances, strict=True)]


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    result: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        result = sf.fma(x, result, coefficient)
    return result
