"""With CUDA graphs a compiled function gives what it gives without, and nothing is frozen into a capture."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

from comparing import fuse, needs_gpu, new_report

CALLS = 5  # the first warms up, and the second records


def replayed(function, **settings):
    return torch.compile(function, backend="surefuse", fullgraph=True, mode="reduce-overhead", **settings)


def assert_replays(call):
    with new_report() as report:
        call()
    assert report().launches == 0


@pytest.mark.parametrize("settings", [{"mode": "reduce-overhead"}, {"options": {"cuda_graphs": True}}])
def test_the_cpu_runs_as_without(settings):
    x = torch.randn(5)
    torch.testing.assert_close(torch.compile(torch.sin, backend="surefuse", **settings)(x), x.sin())


@needs_gpu
@pytest.mark.parametrize("settings", [{"mode": "max-autotune"}, {"options": {"cuda_graphs": True}}])
def test_inference_keeps_its_bits(settings):
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8)).cuda().requires_grad_(False)
    compiled, plain = torch.compile(model, backend="surefuse", **settings), fuse(copy.deepcopy(model))
    for _ in range(CALLS):
        x = torch.randn(4, 8, device="cuda")
        assert torch.equal(compiled(x), plain(x))
    assert_replays(lambda: compiled(x))


@needs_gpu
def test_training_follows_eager_while_a_scalar_changes():
    model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 5)).cuda()
    twin, target = copy.deepcopy(model), torch.arange(4, device="cuda")

    def loss(model, x, temperature):
        return functional.cross_entropy(model(x) * temperature, target)

    def step(loss, model, x, temperature):
        model.zero_grad()
        loss(model, x, temperature).backward()
        return [each.grad.clone() for each in model.parameters()], [each.clone() for each in model.buffers()]

    compiled = replayed(loss)
    for number in range(2 * CALLS):
        x, temperature = torch.randn(4, 8, device="cuda"), 1 + number / 7
        got, expected = step(compiled, model, x, temperature), step(loss, twin, x, temperature)
        torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-4)
    assert_replays(lambda: step(compiled, model, x, 0.123))


@needs_gpu
def test_dropout_draws_new_numbers():
    compiled, x = replayed(lambda x: functional.dropout(x, 0.5)), torch.ones(256, device="cuda")
    assert len({tuple(compiled(x).tolist()) for _ in range(CALLS)}) == CALLS
    assert_replays(lambda: compiled(x))


@needs_gpu
@pytest.mark.parametrize("kind", [float, int, torch.tensor])
def test_a_number_that_changes_is_seen(kind):
    def function(x, number):
        return x * number + number

    compiled, plain, x = (
        replayed(function),
        fuse(lambda *each: function(*each)),
        torch.randn(9, device="cuda").bfloat16(),
    )
    for value in [1.3, 2.7, 3.1, 2.7, 4.9, 2.7, 5.3, 2.7]:
        assert torch.equal(compiled(x, kind(value)), plain(x, kind(value)))


@needs_gpu
@pytest.mark.parametrize("rate", [lambda: 0.1, lambda: torch.tensor(0.1)], ids=["float", "tensor"])
def test_an_optimizer_sees_its_learning_rate(rate):
    def train(compile):
        torch.manual_seed(0)
        weight = nn.Parameter(torch.randn(40, device="cuda"))
        weight.grad = torch.zeros_like(weight)
        optimizer = torch.optim.Adam([weight], lr=rate(), foreach=False)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        step = compile(lambda: optimizer.step())  # noqa: PLW0108
        for _ in range(CALLS):
            weight.grad.normal_()
            step()
            schedule.step()
        return weight.detach()

    got = train(lambda step: torch.compile(step, backend="surefuse", mode="reduce-overhead"))
    torch.testing.assert_close(got, train(lambda step: step))


@needs_gpu
def test_a_static_cache_is_updated_in_place():
    cache = torch.zeros(CALLS, 4, device="cuda")
    torch._dynamo.mark_static_address(cache)
    compiled = replayed(lambda row, x: cache.index_copy_(0, row, x * 2).sum())
    for row in range(CALLS):
        arguments = torch.tensor([row], device="cuda"), torch.ones(1, 4, device="cuda")
        assert compiled(*arguments).item() == 8 * (row + 1)
    assert_replays(lambda: compiled(*arguments))


@needs_gpu
def test_a_graph_that_needs_the_host_runs_without(caplog):
    compiled = replayed(lambda x: (x * 2).cpu() + 1)
    for value in range(CALLS):
        assert compiled(torch.full([3], value, device="cuda")).tolist() == [2 * value + 1] * 3
    assert "without CUDA graphs" in caplog.text
