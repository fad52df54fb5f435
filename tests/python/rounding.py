"""Tells a wrong element from one that was only rounded in another way than eager's.

An element passes if it is near eager's, or near the result in f64. Where terms cancel, any way of rounding
them is far from both. There the element may be as far from f64 as random roundings take that very element.
"""

import functools

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

ABSOLUTE = 1e-5
# By the size of the narrowest float: the relative tolerance, and the bits that a random rounding keeps. An
# f32 function may be 4 ulp off.
PRECISIONS = {2: (1.6e-2, 8), 4: (1e-5, 21)}
TRIALS = 16
MOST_LISTED = 130


class RoundingAtRandom(TorchDispatchMode):
    """Rounds each operator's f64 results up or down. Equal values stay equal, and exact ones exact."""

    def __init__(self, bits, trial):
        super().__init__()
        self._bits, self._salt = bits, (trial + 1) * 1234.56789

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        results = operator(*args, **(kwargs or {}))
        is_new = not operator.is_view and not operator._schema.is_mutable
        return tree_map_only(torch.Tensor, self._round, results) if is_new else results

    def _round(self, x):
        if x.dtype != torch.float64:
            return x
        steps = x.frexp().mantissa.abs() * 2**self._bits
        rounded = x / steps * (steps + (steps * self._salt).frac()).floor()
        return torch.empty_like(x).copy_(rounded.where(x.isfinite() & (steps.frac() != 0), x))


class Judge:
    def __init__(self, expected, run_in_f64, dtype):
        """`expected` are eager's results for inputs of `dtype`."""
        self._expected, self._run_in_f64, self._dtype = expected, run_in_f64, dtype

    def faults(self, results):
        pairs = enumerate(zip(results, self._expected, strict=True))
        faults = ((position, self._fault(position, got, expected)) for position, (got, expected) in pairs)
        return [f"result {position}: {fault}" for position, fault in faults if fault]

    @functools.cached_property
    def _exact(self):
        return self._run_in_f64()

    def _fault(self, position, got, expected):
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            return f"{got.dtype}{list(got.shape)}, where eager has {expected.dtype}{list(expected.shape)}"
        if not got.is_floating_point():
            return describe(got != expected, got=got, eager=expected)
        is_narrow = got.itemsize == 2 or self._dtype == torch.bfloat16
        relative, bits = PRECISIONS[2 if is_narrow else 4]
        got, expected = got.double(), expected.double()
        wrong = ~torch.isclose(got, expected, relative, ABSOLUTE, equal_nan=True)
        if not wrong.any():
            return None
        exact = self._exact[position].double()
        wrong &= ~torch.isclose(got, exact, relative, ABSOLUTE)
        if not wrong.any():
            return None
        # Beside a step, as of `floor`, one rounding can do anything. So the whole tensor sets a limit.
        limit = max(finite(expected - exact).max(), finite(expected).max() * relative / 10)
        allowed = finite(exact) * relative + (2 * self._spread(position, bits)).clamp(max=limit)
        wrong &= ~((got - exact).abs() <= allowed)
        return describe(wrong, got=got, eager=expected, f64=exact, allowed=allowed)

    def _spread(self, position, bits):
        errors = []
        for trial in range(TRIALS):
            with RoundingAtRandom(bits, trial):
                results = self._run_in_f64()
            errors.append(finite(results[position] - self._exact[position]))
        return torch.stack(errors).amax(0)


def finite(x):
    """The magnitudes, with 0 for what is not finite."""
    return x.nan_to_num(0, 0, 0).abs()


def listed(x, most=MOST_LISTED):
    values = x.detach().flatten()[:most].tolist()
    words = [f"{each:.9g}" if isinstance(each, float) else str(each) for each in values]
    return f"[{', '.join(words + ['...'] * (x.numel() > most))}]"


def describe(wrong, **tensors):
    if not wrong.any():
        return None
    heading = f"{int(wrong.sum())} of {list(wrong.shape)} are wrong, first at {wrong.nonzero()[:6].tolist()}"
    return "\n    ".join([heading, *(f"{name}: {listed(x[wrong], 6)}" for name, x in tensors.items())])
