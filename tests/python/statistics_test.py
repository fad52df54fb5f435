"""Norms and their gradients are close to f64's where the mean dwarfs the spread."""

import pytest
import torch
from torch.nn import functional

from comparing import fuse

NORMS = {
    "layer": lambda x: functional.layer_norm(x, x.shape[-2:]),
    "group": lambda x: functional.group_norm(x, 2),
    "instance": functional.instance_norm,
    "batch": lambda x: functional.batch_norm(x, None, None, training=True),
}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_and_its_gradient_at_a_mean_of_a_million(name, layout, device):
    x = (1e6 + torch.randn(4, 6, 9, 20, device=device)).contiguous(memory_format=layout).requires_grad_()
    exact_x, slope = (x.detach().double() - 1e6).requires_grad_(), torch.randn_like(x)
    y, exact = fuse(NORMS[name])(x), NORMS[name](exact_x)
    y.backward(slope)
    exact.backward(slope.double())
    torch.testing.assert_close([y.double(), x.grad.double()], [exact, exact_x.grad], rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_of_equal_elements_is_zero(name, device):
    norm = fuse(NORMS[name])
    for value in (0.1, -98765.43, 1e30):
        assert not norm(torch.full((3, 4, 7, 111), value, device=device)).any()


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [7, 4096, 20495, 65536])
def test_a_great_mean_does_not_swamp_a_variance(length, axis, device):
    x = (1e6 + torch.randn(3, length, device=device)).movedim(1, axis).contiguous()
    torch.testing.assert_close(
        fuse(lambda x: x.var(axis))(x), x.double().var(axis).float(), rtol=1e-5, atol=0
    )


def test_correcting_a_mean_spoils_no_other_row(device):
    rows = [[1.0, torch.inf, 2.0], [1e30, -1e30, 3e30], [4096.0, -4096.0, 1.0]]
    variance, mean = fuse(lambda x: torch.var_mean(x, 1))(torch.tensor(rows, device=device))
    expected = torch.tensor([[torch.nan, torch.inf, 2.0**24], [torch.inf, 1e30, 1 / 3]], device=device)
    torch.testing.assert_close(torch.stack([variance, mean]), expected, equal_nan=True)
