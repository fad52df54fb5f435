import pytest
import torch

from comparing import fuse


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_gradient_of_gelu_is_within_a_rounding_for_every_16_bit_input(device, dtype):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16, device=device).view(dtype)
    slope = torch.ops.aten.gelu_backward
    got = fuse(lambda grad, x: slope(grad, x))(torch.ones_like(x), x)
    exact = slope(torch.ones_like(x).double(), x.double())
    rounding = torch.finfo(dtype).eps / 2
    torch.testing.assert_close(got.double(), exact, rtol=rounding + 2**-16, atol=3e-7, equal_nan=True)


def test_the_gradient_of_gelu_in_f32_is_nearly_as_close_as_eagers(device):
    x = torch.linspace(-14, 14, 200_001, device=device)
    slope = torch.ops.aten.gelu_backward
    got = fuse(lambda grad, x: slope(grad, x))(torch.ones_like(x), x)
    wide = x.double()  # eager's own 1 + erf cancels in the left tail, even in f64
    exact = torch.erfc(-wide / 2**0.5) / 2 + wide * torch.exp(-wide * wide / 2) / (2 * torch.pi) ** 0.5
    torch.testing.assert_close(got.double(), exact, rtol=2e-7, atol=1.5e-7)
    tail = (x < -1) & (x > -8)
    torch.testing.assert_close(got[tail].double(), exact[tail], rtol=5e-6, atol=0)
