"""Small programs in which eager does something that is easy to miss."""

import pytest
import torch
from torch.nn import functional

from comparing import assert_as_eager, fuse, new_report


def test_a_number_is_rounded_to_16_bits_where_eager_rounds_it(device):
    def function(x):
        return x % 0.3, x.fmod(0.3), 1.1**x, x - 0.3, 0.1 - x, x.sign().add(x.sign(), alpha=-0.99), x * 0.3

    assert_as_eager(function, (torch.tensor([0.3, 0.1, -7.7, 90.0, 256.0], device=device).bfloat16(),))


def test_portable_math_adds_a_number_as_a_gpu_does(device):
    x = torch.tensor([0.3], dtype=torch.bfloat16, device=device)
    assert torch.equal(fuse(lambda x: x - 0.3, math="portable")(x), (x.float() - 0.3).bfloat16())


def test_floor_division_does_not_round_a_scalar_tensor(device):
    x = torch.arange(1, 60, device=device).bfloat16()
    assert_as_eager(torch.floor_divide, (x, torch.tensor(0.7)), tolerance=0)


def test_an_integer_meets_a_float_in_the_default_dtype(device):
    torch.set_default_dtype(torch.float64)
    try:
        assert_as_eager(lambda x: x == 2.0**24 + 1, (torch.tensor([2**24, 2**24 + 1], device=device),))
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_long_cumsum_does_not_drift(device):
    x = torch.full((50_000,), 0.1, device=device)
    torch.testing.assert_close(fuse(lambda x: x.cumsum(0))(x), x.double().cumsum(0).float())


def test_the_gradient_of_batch_norm_has_statistics_in_f32(device):
    x = (torch.randn(8, 3, device=device) + 100).bfloat16().requires_grad_()
    weight = torch.ones(3, device=device, requires_grad=True)
    assert_as_eager(
        lambda x, weight: functional.batch_norm(x, None, None, weight, None, True),
        (x, weight),
        tolerance=1e-2,
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_gradient_of_group_norm_has_statistics_in_f32(dynamic, device):
    def gradient(function, dtype):
        x = torch.tensor([[-6.71875, 5.6875, 0.79296875]] * 2, dtype=dtype, device=device, requires_grad=True)
        function(x).backward(torch.tensor([[16.75, -8.5, -0.375]] * 2).to(x))
        return x.grad.bfloat16()

    def function(x):
        return functional.group_norm(x, 1)

    torch.testing.assert_close(
        gradient(fuse(function, dynamic), torch.bfloat16), gradient(function, torch.float64)
    )


def test_the_gradient_of_a_filled_value_counts_each_index_once(device):
    x, value = (torch.randn(shape, device=device, requires_grad=True) for shape in ([5, 5], []))
    indices = torch.tensor([1, 3, 1, 3, 2], device=device)
    assert_as_eager(
        lambda x, indices, value: x.index_fill(1, indices, value), (x, indices, value), strict=False
    )


def test_evenly_spaced_values_are_rounded_as_in_eager(device):
    def function(x):
        return (
            torch.linspace(4.3, -3, 50, dtype=torch.bfloat16, device=x.device),
            torch.linspace(0, 7, 50, dtype=torch.int64, device=x.device),
            torch.logspace(4.3, 0, 1, dtype=torch.bfloat16, device=x.device),
        )

    assert_as_eager(function, (torch.zeros(1, device=device),), tolerance=0)


def test_portable_math_spaces_integers_as_a_gpu_does():
    spaced = fuse(lambda: torch.linspace(4, -3, 50, dtype=torch.int64), math="portable")()
    assert spaced[[14, 21, 35]].tolist() == [1, 0, 0]


def test_ldexp_rounds_the_power_of_a_float_and_not_that_of_an_integer(device):
    x, exponents = torch.randn(2, 99, device=device).bfloat16()
    assert_as_eager(torch.ldexp, (x, exponents), tolerance=0, math="portable")
    assert_as_eager(torch.ldexp, (x * 1e-30, torch.arange(101, 200, device=device)), tolerance=0)


def test_the_gradient_of_mish_is_ours(device):
    assert_as_eager(functional.mish, (torch.linspace(-30, 30, 41, device=device, requires_grad=True),))


def test_norms_of_a_list_in_another_dtype(device):
    tensors = torch.randn(3, device=device), torch.randn(2, 2, device=device)
    assert_as_eager(lambda *tensors: torch._foreach_norm(tensors, 2, torch.float64), tensors)


@pytest.mark.parametrize("dynamic", [False, True])
def test_global_pooling_with_channels_last(dynamic, device):
    x = torch.randn(2, 4, 5, 7, device=device).contiguous(memory_format=torch.channels_last)
    assert_as_eager(
        lambda x: functional.adaptive_avg_pool2d(x, 1) * 2, (x.requires_grad_(),), dynamic=dynamic
    )


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[:3], x[1:]),
        lambda x: (x[:, 1::2].T, x[:, :3].T),
        lambda x: (x[1, 2], x[1]),
        lambda x: (x[:, 2:3], x),
    ],
    ids=["overlapping", "strided", "one element", "column"],
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_mutates_inputs_that_share_memory(views, is_transposed, device):
    def function(a, b):
        a.mul_(2)
        b.add_(1)
        return a + b

    values = torch.arange(24.0, device=device)
    ours, theirs = ((values.view(6, 4).T if is_transposed else values.view(4, 6)).clone() for _ in "ab")
    torch.testing.assert_close((fuse(function)(*views(ours)), ours), (function(*views(theirs)), theirs))


def test_a_scatter_into_part_of_a_larger_memory_stays_with_pytorch(device):
    def function(x, source):
        return x.as_strided_scatter(source, (2,), (2,), 2) + 1

    with new_report() as report:
        assert_as_eager(
            function, (torch.randn(9, device=device)[2:7], torch.ones(2, device=device)), strict=False
        )
    assert [each.operator for each in report().fallbacks] == ["aten.as_strided_scatter.default"]


def test_a_gather_by_transposed_indices_is_stored_in_both_orders(device):
    """By default, GCC gives two of this kernel's live arrays the same memory."""

    def function(x, index):
        picked = x.gather(1, index)
        return picked * 2, (picked + 1).t().contiguous()

    x = torch.arange(576.0, device=device).view(24, 24)
    assert_as_eager(function, (x, torch.randint(24, (24, 24), device=device).t()), tolerance=0)
