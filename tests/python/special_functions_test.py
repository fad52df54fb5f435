"""The special functions that compute in f32, against PyTorch's in f64, across the seams of their methods."""

import functools
import math

import pytest
import torch

from comparing import fuse

EPSILON = torch.finfo(torch.float32).eps
POSITIVE = torch.cat([torch.logspace(-18, 18, 10_001), torch.arange(1, 2**16) / 2**12])
NEGATIVE = -POSITIVE[(POSITIVE.frac() != 0) & (POSITIVE < 1000)]
FRACTIONS = torch.cat([torch.logspace(-30, -0.01, 10_001), 1 - torch.logspace(-7, -0.01, 10_001)])
trigamma = functools.partial(torch.polygamma, 1)


# Terms cancel around a root, so there an error is measured against a least magnitude.
@pytest.mark.parametrize(
    ("function", "x", "least_magnitude", "epsilons"),
    [
        pytest.param(torch.lgamma, POSITIVE, 1e-30, 6, id="lgamma"),
        pytest.param(torch.lgamma, NEGATIVE, 4, 6, id="reflected lgamma"),
        pytest.param(torch.digamma, POSITIVE, 1, 6, id="digamma"),
        pytest.param(torch.digamma, NEGATIVE, 4, 6, id="reflected digamma"),
        pytest.param(trigamma, torch.cat([POSITIVE, NEGATIVE]), 1e-30, 8, id="trigamma"),
        pytest.param(torch.erfinv, torch.cat([FRACTIONS, -FRACTIONS]), 1e-30, 4, id="erfinv"),
        pytest.param(torch.special.i0e, torch.cat([POSITIVE, NEGATIVE]), 1e-30, 8, id="i0e"),
        pytest.param(torch.special.i1e, torch.cat([POSITIVE, NEGATIVE]), 1e-30, 8, id="i1e"),
        pytest.param(torch.special.i0, POSITIVE[POSITIVE < 91.8], 1e-30, 8, id="i0"),
        pytest.param(torch.special.i1, NEGATIVE[NEGATIVE > -91.8], 1e-30, 8, id="i1"),
    ],
)
def test_errors_are_a_few_roundings(device, function, x, least_magnitude, epsilons):
    expected = function(x.double())
    errors = (fuse(lambda x: function(x))(x.to(device)).cpu() - expected).abs()
    assert (errors / expected.abs().clamp(min=least_magnitude)).max() <= epsilons * EPSILON


@pytest.mark.parametrize(
    "function", [torch.lgamma, torch.digamma, torch.erfinv, torch.special.i0e, torch.special.i1e]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_poles_and_ends(device, function, dtype):
    x = torch.tensor(
        [0.0, -0.0, 1, -1, 2, -2, -1e30, 3e38, -3e38, math.inf, -math.inf, math.nan], dtype=dtype
    )
    torch.testing.assert_close(fuse(lambda x: function(x))(x.to(device)).cpu(), function(x), equal_nan=True)
