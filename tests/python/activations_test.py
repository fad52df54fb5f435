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
