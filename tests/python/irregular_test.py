"""Sorts, scatters and scans at sizes past OpInfo's, on the CPU, in the simulator and on a GPU."""

import numpy
import pytest
import torch
from torch.nn import functional

import surefuse
from comparing import assert_as_eager, fuse, new_report


def mostly_equal(count, limit, device):
    return torch.randint(limit, (count,), device=device).where(torch.arange(count, device=device) % 5 == 0, 3)


def whole_numbers(*shape, device):
    """Their sums do not depend on the order."""
    return torch.randint(-9, 10, shape, device=device).float().requires_grad_()


def test_sorts_are_stable_and_put_nan_where_eager_does(tiled):
    def function(x):
        return x.sort(dim=-1, stable=True), x.sort(dim=0, descending=True, stable=True)

    x = torch.randint(50, (3, 5000), device=tiled).float()
    assert_as_eager(function, (x.where(x != 7, torch.nan).requires_grad_(),))


def test_topk_takes_the_first_of_equals_whatever_the_sizes(device):
    top = fuse(lambda x, k: x.topk(k), dynamic=True)
    for rows, length, k in (33, 8, 2), (5, 256, 8), (2, 262144, 50), (2, 20000, 5000):
        x = torch.randn(rows, length, device=device).bfloat16()
        values, indices = x.sort(descending=True, stable=True)
        torch.testing.assert_close(tuple(top(x, k)), (values[:, :k], indices[:, :k]), rtol=0, atol=0)


SCATTERS = {
    "index_add": lambda x, index, rows: x.index_add(0, index, rows, alpha=2),
    "index_put": lambda x, index, rows: x.index_put((index, index % 4), rows[:, 0], accumulate=True),
    "mean": lambda x, index, rows: x.scatter_reduce(0, index[:, None].expand_as(rows), rows, "mean"),
    "amax": lambda x, index, rows: x.index_reduce(
        0, index, rows.detach(), "amax", include_self=False
    ).detach(),
    "embedding": lambda x, index, rows: functional.embedding(index, x, padding_idx=4) * rows,
    "gather": lambda x, index, rows: x.gather(0, (index[:, None] + rows.long()) % len(x)),
}


@pytest.mark.parametrize("name", SCATTERS)
def test_scatters_and_their_gradients_match_eager(name, tiled):
    x, rows = whole_numbers(60, 20, device=tiled), whole_numbers(300, 20, device=tiled)
    assert_as_eager(SCATTERS[name], (x, mostly_equal(300, 60, tiled), rows), tolerance=1e-4)


def test_the_last_of_equal_indices_wins(tiled):
    x, index, rows = torch.zeros(40, 3), mostly_equal(500, 40, "cpu"), torch.randn(500, 3)
    got = fuse(lambda x, index, rows: x.index_copy(0, index, rows))(
        x.to(tiled), index.to(tiled), rows.to(tiled)
    )
    for position, row in zip(index, rows, strict=True):
        x[position] = row
    assert torch.equal(got.cpu(), x)


def test_a_16_bit_sum_is_rounded_once(tiled):
    ones, index = torch.ones(1000, 8, device=tiled).bfloat16(), torch.zeros(1000, device=tiled).long()
    assert (fuse(lambda x, index: x[:2].index_add(0, index, x))(ones, index)[0] == 1000).all()


def test_an_index_out_of_range_is_not_taken_for_another():
    put = fuse(lambda x, rows, columns: x.index_put((rows, columns), x.new_ones([])))
    with pytest.raises(surefuse.Error, match=r"index is out of range.*index_put"):
        put(torch.zeros(4, 4), torch.zeros(20).long(), torch.full([20], 4))


def test_the_gradient_of_a_transformed_interpolation_is_a_scatter(device):
    gradient = torch.func.grad(lambda x: functional.interpolate(x, (12, 9), mode="bilinear").square().sum())
    assert_as_eager(gradient, (torch.randn(2, 3, 5, 7, device=device),), tolerance=1e-4)


def test_a_histogram_counts_as_eager_does(tiled):
    x = torch.randn(30000, device=tiled)
    assert_as_eager(lambda x: (torch.histc(x, 7, -1, 2), torch.histc(x.round(), 5)), (x,))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_bincount_gives_as_many_bins_as_eager(device):
    def function(x, weights):
        narrow = (x % 200).byte().bincount(), x.short().bincount(weights=weights.half())
        return torch.bincount(x) * 2, torch.bincount(x.int(), weights, minlength=50), *narrow

    weights = whole_numbers(700, device=device).detach()
    assert_as_eager(function, *((mostly_equal(700, limit, device), weights) for limit in (9, 300)))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_of_embeddings_match_eager(mode, device):
    def function(table, tokens, offsets, weights):
        options = {"mode": mode, "padding_idx": 2}
        weights = weights if mode == "sum" else None
        return (
            functional.embedding_bag(tokens, table, offsets, per_sample_weights=weights, **options),
            functional.embedding_bag(tokens, table, offsets, include_last_offset=True, mode=mode),
            functional.embedding_bag(tokens.view(-1, 10), table, **options),
        )

    offsets = torch.tensor([0, 0, 1, 70, 70, 199, 200], device=device)
    given = (whole_numbers(30, 6, device=device), mostly_equal(200, 30, device), offsets)
    assert_as_eager(function, (*given, whole_numbers(200, device=device)), tolerance=1e-4)


def test_a_nan_is_a_bags_greatest_only_if_it_comes_first(device):
    table = torch.tensor([[1.0], [torch.nan], [2.0]], device=device, requires_grad=True)
    tokens = torch.tensor([[0, 1, 2], [1, 0, 2], [2, 0, 1]], device=device)
    assert_as_eager(lambda table: functional.embedding_bag(tokens, table, mode="max"), (table,))


def test_the_first_bag_must_start_at_zero_on_a_cpu():
    with pytest.raises((RuntimeError, IndexError), match="out of range"):
        fuse(functional.embedding_bag)(torch.arange(4), torch.ones(4, 2), torch.tensor([2, 3]))


def test_jit_has_them_too():
    x, index = numpy.array([[3.0, 1.0, 3.0, 2.0]]), numpy.array([[1, 1, 0, 1]])
    values, places = surefuse.jit(lambda x: surefuse.topk(x, 3))(x)
    assert (values.tolist(), places.tolist()) == ([[3, 3, 2]], [[0, 2, 3]])
    assert surefuse.jit(lambda x, i: surefuse.scatter(x, 1, i, x, "sum"))(x, index).tolist() == [[6, 7, 3, 2]]
    assert surefuse.jit(lambda x: numpy.sort(x) + numpy.argsort(x))(x).tolist() == [[2, 5, 3, 5]]


def test_layers_that_share_an_index_share_its_sort(tiled):
    def function(x, index):
        for _ in range(3):
            x = x.index_add(0, index, x[index.flip(0)].tanh())
        return x

    with new_report() as report:
        fuse(function)(torch.randn(50, 128, device=tiled), torch.randint(50, (30,), device=tiled))
    assert sum("sort" in kernel for kernel, _ in report().regions[0].traffic) == 1
