"""Sizes that are derived from dynamic ones, and the calls that no program can be built for."""

import math

import pytest
import torch
from torch.nn import functional

import surefuse
from comparing import assert_as_eager, fuse, new_report
from surefuse._torch import regions


def rows(device, *counts, grad=False):
    return [(torch.randn(count, 4, device=device, requires_grad=grad),) for count in counts]


DERIVED = {
    "a step": lambda x: x[::3] * 2,
    "a half": lambda x: x[len(x) // 2 :] - x[len(x) // 2 :].mean(0, keepdim=True),
    "a broadcast": lambda x: x[::4] + x if len(x) <= 4 else x[::4].squeeze(0) * 2,
    "none": lambda x: torch.cat([x[: len(x) // 4], x[: len(x) // 4].sum(0, keepdim=True)]),
    "equal halves": lambda x: x[: int(len(x) * 0.5)] * x[: len(x) // 2],
    "a negative shift": lambda x: x.roll(int(-len(x) / 2), 0) * 2,
    "a negative divisor": lambda x: x.roll(11 // (len(x) - 5), 0) * 2,
    "one pixel": lambda x: functional.avg_pool2d(x[None], 2) * 2,
}


@pytest.mark.parametrize("name", DERIVED)
def test_a_derived_size_is_small_or_negative(name, device):
    assert_as_eager(DERIVED[name], *rows(device, 2, 8), dynamic=True)


def test_a_size_becomes_dynamic_and_then_one(device):
    assert_as_eager(DERIVED["a step"], *rows(device, 9, 3, 6))


def test_a_gradient_needs_a_size_that_went_through_a_float(device):
    def function(x):
        return x[math.ceil(len(x) / 3) :].sum(0) + x[: int(len(x) * 0.6)].mean(0)

    assert_as_eager(function, *rows(device, 3, 8, grad=True), dynamic=True)


def test_a_size_that_depends_on_data_is_one_or_zero(device):
    def function(x):
        chosen = x[x[:, 0] > 0]
        return chosen - chosen.sum(0, keepdim=True), chosen.sum(0) + 1

    calls = [(torch.arange(12.0, device=device).view(3, 4) - shift,) for shift in (1, 5, 9)]
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True), new_report() as report:
        assert_as_eager(function, *calls, strict=False)
    assert {each.operator for each in report().fallbacks} == {"aten.index.Tensor"}


def test_ordinary_sizes_share_one_program(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFUSE_PROGRAM_DIR", str(tmp_path))
    assert_as_eager(lambda x: x[1::3].cos(), *rows("cpu", 7, 10, 13), dynamic=True)
    assert len(list(tmp_path.glob("*.fuse"))) == 1


@pytest.mark.parametrize("skipped", [0, 5])
def test_heads_of_a_dynamic_width_stay_in_one_region(skipped, device):
    def function(x, weight):
        heads = x[:, skipped:].unflatten(-1, (-1, 16))
        return heads / heads.abs().sum(-1, keepdim=True) * weight

    shapes = [(5, 48 + skipped), (16, 64 + skipped), (3, 256 + skipped)]
    calls = [(torch.randn(shape, device=device), torch.randn(16, device=device)) for shape in shapes]
    with new_report() as report:
        assert_as_eager(function, *calls, dynamic=True)
    assert [region.launches for region in report().regions] == [1]


@torch.library.custom_op("sizes_test::mistraced", mutates_args=())
def mistraced(x: torch.Tensor) -> torch.Tensor:
    """For a long input, the result is not of the dtype that was traced."""
    return x.double() if len(x) > 4 else x.clone()


mistraced.register_fake(torch.empty_like)


def after_mistraced(x, count, scale):
    count.add_(1)
    y = mistraced(x) * scale * len(x)
    return y.sum(0), y.exp().T


def test_a_result_of_another_dtype_than_its_trace_is_converted(device):
    calls = [(x, torch.zeros(3, device=device), torch.tensor(0.1)) for (x,) in rows(device, 3, 6, 6, 2)]
    compiled = fuse(after_mistraced, dynamic=True, strict=False)
    with pytest.warns(UserWarning, match="mistraced.default gave torch.float64"):
        for x, count, scale in calls:
            got, expected = compiled(x, count, scale), after_mistraced(x, count.clone(), scale)
            torch.testing.assert_close(got, tuple(each.float() for each in expected))
            assert count.tolist() == [1, 1, 1]


def test_a_later_call_that_cannot_be_built_runs_in_pytorch(device, monkeypatch):
    def function(x, count, scale):
        count.add_(1)
        y = (x * scale).exp() @ x.T
        return y.sum(0), (y * len(x)).T

    compiled = fuse(function, dynamic=True, strict=False)
    with new_report() as report, pytest.warns(UserWarning, match="to PyTorch") as caught:
        for (x,) in rows(device, 3, 6, 6, 2, 3):
            count, scale = torch.zeros(3, device=device), torch.tensor(0.1)
            torch.testing.assert_close(compiled(x, count, scale), function(x, count.clone(), scale))
            assert count.tolist() == [1, 1, 1]
            monkeypatch.setattr(surefuse._native, "plan_graph", refuse)
    assert sum("Surefuse" in str(each.message) for each in caught) == 1
    assert any(
        each.operator == "aten.exp.default" and each.reason == "no compiler" for each in report().fallbacks
    )


@pytest.mark.parametrize("strict", [False, True])
def test_a_region_that_does_not_compile(strict, monkeypatch):
    def function(x):
        x.mul_(2)
        return x.sinh() * (17.25 + strict)

    monkeypatch.setattr(surefuse._native, "Executable", refuse)
    if strict:
        with pytest.raises(surefuse.Error, match=r"strict is set.*no compiler"):
            fuse(function)(torch.ones(3))
        return
    with new_report() as report, pytest.warns(UserWarning, match="no compiler"):
        assert_as_eager(function, (torch.ones(3),), (torch.randn(3),), strict=False)
    assert "aten.sinh.default: no compiler" in str(report())


def test_a_graph_that_cannot_be_partitioned_runs_in_pytorch(monkeypatch):
    monkeypatch.setattr(regions, "cut", refuse)
    with new_report() as report, pytest.warns(UserWarning, match="whole graph"):
        assert_as_eager(lambda x: x.sin() * 2, *rows("cpu", 3, grad=True), strict=False)
    assert {"aten.sin.default", "aten.cos.default"} <= {each.operator for each in report().fallbacks}


def test_a_bad_index_is_no_reason_to_run_again():
    def function(x, index):
        x.add_(1)
        return x[index]

    with new_report() as report, pytest.raises(surefuse.Error, match="index is out of range"):
        fuse(function, strict=False)(torch.ones(3), torch.tensor([7]))
    assert not report().fallbacks


def refuse(*arguments, **keywords):
    raise surefuse.Error("no compiler")


def test_many_short_rows_whose_padded_length_overflows_32_bits(device):
    def update(x, w):
        x.add_(w + 1)
        return x.sin().flatten(1) * 2

    rows = 14568
    x = torch.randn(3, 8, rows, 12, device=device)[..., ::2].permute(2, 1, 3, 0)
    w = torch.randn(6, 3, 8, device=device).permute(2, 0, 1)
    before = x.clone()
    torch.testing.assert_close(fuse(update, dynamic=True)(x, w), update(before, w))
    assert torch.equal(x, before)
