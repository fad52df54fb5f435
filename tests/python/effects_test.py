"""Updates of inputs, random numbers and side effects, whose order a graph does not show."""

import contextlib
import ctypes

import pytest
import torch
from torch import distributed
from torch.distributed import _functional_collectives as collectives
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from comparing import assert_as_eager, fuse, new_report

LATE = torch.zeros(8)
CALLS = []


@torch.library.custom_op("effects_test::wait", mutates_args=())
def wait(event: int) -> None:
    """Another agent has written `LATE` by the time that it returns."""
    LATE.data.add_(1)


@torch.library.custom_op("effects_test::log", mutates_args=())
def log(x: torch.Tensor) -> None:
    CALLS.append(x.tolist())
    LATE.data.add_(1)


wait.register_fake(lambda event: None)
log.register_fake(lambda x: None)
torch.fx.has_side_effect(torch.ops.effects_test.wait.default)
log.register_effect(torch._library.effects.EffectType.ORDERED)


def scaled_and_updated(x, state):
    y = x / state.sqrt()
    state.lerp_(x.detach().square(), 0.5)
    return y


def read_through_views(x, state):
    first, second = state.chunk(2, -1)
    y = (x[:, :3] + first).tanh() * second.t().exp().t()
    state.mul_(0.9)
    return y


def copied_and_cleared(x, state):
    y = x @ state.clone().T
    state[1:].zero_()
    return y


def read_before_and_after(x, state):
    y = (x + state).sin()
    state.add_(1)
    return y * (x + state).cos()


@pytest.mark.parametrize("budget", [1.0, 0.0])
@pytest.mark.parametrize(
    "function", [scaled_and_updated, read_through_views, copied_and_cleared, read_before_and_after]
)
def test_a_gradient_has_the_old_value_of_an_updated_input(function, budget, device):
    x, state = torch.randn(4, 6, device=device), torch.rand(4, 6, device=device) + 1
    with torch._functorch.config.patch(activation_memory_budget=budget):
        assert_as_eager(function, (x.requires_grad_(), state))


def test_an_input_is_read_in_parts_and_updated(device):
    assert_as_eager(read_through_views, tuple(torch.randn(2, 4, 6, device=device)))


def test_a_weight_is_updated_after_its_use(device):
    def function(x, weight):
        y = (x + weight).sin()
        with torch.no_grad():
            weight.mul_(0.5)
        return y

    assert_as_eager(function, tuple(torch.randn(5, device=device, requires_grad=True) for _ in "xw"))


def test_an_activation_is_updated_after_its_use(device):
    def function(x):
        y = (x * 2).sin()
        x.add_(1)
        return y

    def gradient(function):
        x = torch.arange(5.0, device=device, requires_grad=True)
        return torch.autograd.grad(function(x * 1).sum(), x)

    torch.testing.assert_close(gradient(fuse(function)), gradient(function))


def test_the_caller_may_overwrite_data_that_eager_does_not_save(device):
    def loss(x, scale, target):
        return functional.cross_entropy(x / scale.sqrt(), target.clone())

    def gradient(function):
        x = torch.arange(12.0, device=device).view(3, 4).sin().requires_grad_()
        scale, target = torch.full((4,), 2.0, device=device), torch.arange(3, device=device)
        result = function(x, scale, target)
        scale.add_(1)
        target.zero_()
        return torch.autograd.grad(result, x)

    torch.testing.assert_close(gradient(fuse(loss)), gradient(loss))


def test_the_caller_may_overwrite_an_activation_that_eager_does_not_save(device):
    def gradient(function):
        x = torch.arange(5.0, device=device, requires_grad=True)
        hidden = x * 2
        hidden += function(hidden)
        return torch.autograd.grad(hidden.sum(), x)

    def block(hidden):
        return hidden.double().sin().float()

    torch.testing.assert_close(gradient(fuse(block)), gradient(block))


def test_weights_are_saved_without_a_copy(device):
    x = torch.randn(64, dtype=torch.bfloat16, device=device, requires_grad=True)
    frozen = torch.nn.Parameter(torch.randn_like(x), requires_grad=False)
    result = fuse(lambda x, frozen: x.float().sin() * frozen.float())(x, frozen)
    assert {each.data_ptr() for each in result.grad_fn.saved_tensors} == {x.data_ptr(), frozen.data_ptr()}


def test_data_that_eager_saves_is_not_copied(device):
    x, data = torch.randn(5, device=device, requires_grad=True), torch.randn(5, device=device)
    result = fuse(torch.mul)(x, data)
    assert [each.data_ptr() for each in result.grad_fn.saved_tensors] == [data.data_ptr()]


@pytest.mark.parametrize("budget", [0.0, 0.05])
@pytest.mark.parametrize(
    "noise",
    [
        lambda x: functional.dropout(x * 1),
        lambda x: x * torch.rand(x.shape, device=x.device),
        lambda x: x * torch.randint(9, x.shape, device=x.device),
        lambda x: functional.dropout1d(x * 1),
        lambda x: checkpoint(functional.dropout, functional.dropout(x), use_reentrant=False),
    ],
    ids=["dropout", "rand", "randint", "channels", "checkpoint"],
)
def test_a_memory_budget_keeps_the_random_numbers(noise, budget, device):
    x = torch.ones(8, 16, 4, device=device, requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        y = fuse(noise, strict=False)(x)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_around_a_compiled_function_drops_the_same_elements(use_reentrant, device):
    x = torch.ones(200, device=device, requires_grad=True)
    y = checkpoint(fuse(lambda x: functional.dropout(x * 1)), x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


@pytest.mark.parametrize("has_gradient", [False, True])
@pytest.mark.parametrize(
    "effect",
    [lambda x: torch.ops.effects_test.wait.default(0), lambda x: log(x.detach())],
    ids=["marked", "token"],
)
def test_nothing_moves_across_a_side_effect(effect, has_gradient):
    def function(x, late):
        before, doubled = late * 2, x * 2
        effect(x)
        return (doubled + late) + before * 10 + (late * 2) * 100

    LATE.fill_(1)
    x = torch.ones(8, requires_grad=has_gradient)
    result = fuse(function)(x, LATE)
    if has_gradient:
        result.sum().backward()
    assert (result.tolist(), LATE.tolist()) == ([424] * 8, [2] * 8)


def test_effects_keep_their_order_in_both_passes():
    class Logged(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            log(x)
            return x * 2

        @staticmethod
        def backward(context, gradient):
            log(gradient)
            return gradient * 2

    CALLS.clear()
    fuse(lambda x: Logged.apply(Logged.apply(x) + 1))(torch.ones(1, requires_grad=True)).backward()
    assert CALLS == [[1], [3], [1], [2]]


@pytest.mark.parametrize("budget", [1.0, 0.0])
def test_a_gradient_has_the_values_from_either_side_of_a_wait(budget):
    def function(x, late):
        before = (x + late).sin()
        torch.ops.effects_test.wait.default(0)
        return before * (x + late).cos()

    def gradient(function):
        x = torch.ones(8, requires_grad=True)
        return torch.autograd.grad(function(x, LATE.zero_()).sum(), x)

    with torch._functorch.config.patch(activation_memory_budget=budget):
        torch.testing.assert_close(gradient(fuse(function)), gradient(function))


def test_a_wait_in_the_backward_pass_stays_there():
    class Waiting(torch.autograd.Function):
        @staticmethod
        def forward(context, x, late):
            context.late = late
            return x * 2

        @staticmethod
        def backward(context, gradient):
            torch.ops.effects_test.wait.default(0)
            return gradient * 2 + context.late, None

    x = torch.ones(8, requires_grad=True)
    y = fuse(lambda x, late: Waiting.apply(x, late))(x, LATE.zero_())
    assert not LATE.any()
    y.sum().backward()
    assert (x.grad.tolist(), LATE.tolist()) == ([3] * 8, [1] * 8)


def test_an_assertion_comes_before_the_index_that_it_guards():
    def function(x, index):
        doubled = x * 2
        torch._assert_async((index < 3).all(), "my own message")
        return doubled[index]

    with pytest.raises(RuntimeError, match="my own message"):
        fuse(function)(torch.ones(3), torch.tensor([0, 1, 7]))


def test_a_print_is_no_fallback(capfd):
    def function(x):
        torch.ops.aten._print("in the graph")
        return x + 1

    assert fuse(function)(torch.ones(1)).item() == 2
    ctypes.CDLL(None).fflush(None)  # PyTorch leaves the line in C's buffer
    assert capfd.readouterr().out == "in the graph\n"


def test_work_stays_between_a_collective_and_its_wait(tmp_path, monkeypatch):
    def function(x):
        doubled = x * 2
        total = collectives.all_reduce(doubled, "sum", distributed.group.WORLD)
        return total + doubled.sin()

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with contextlib.ExitStack() as stack, new_report() as report:
        distributed.init_process_group("gloo", f"file://{tmp_path}/store", world_size=1, rank=0)
        stack.callback(distributed.destroy_process_group)
        x = torch.randn(8)
        torch.testing.assert_close(fuse(function, strict=False)(x), x * 2 + (x * 2).sin())
    assert report().regions[0].operators == ("aten.mul.Tensor",)


def test_autocast_only_around_the_backward_pass(device):
    def function(x, weight):
        return (x.sin() @ weight).tanh().sum()

    arguments = [torch.randn(shape, device=device, requires_grad=True) for shape in ([6, 4], [4, 9])]
    result = fuse(function)(*arguments)
    with torch.autocast(device, torch.bfloat16):
        gradients = torch.autograd.grad(result, arguments)
    torch.testing.assert_close(gradients, torch.autograd.grad(function(*arguments), arguments))
