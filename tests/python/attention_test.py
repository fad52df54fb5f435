"""Attention under `torch.compile`. Without a GPU, its tiled kernels run in the simulator."""

import functools

import pytest
import torch
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from comparing import assert_as_eager, fuse, needs_gpu, new_report
from surefuse._torch import attention_operators

attend = functional.scaled_dot_product_attention


def heads(count, length, device, size=32, dtype=torch.bfloat16):
    """Inside tokens, as a projection leaves them."""
    return torch.randn(2, length, count, size, device=device, dtype=dtype).transpose(1, 2).requires_grad_()


def with_gradients(function, arguments, grad):
    result = function(*arguments)
    wanted = [each for each in arguments if each.requires_grad]
    return [result, *torch.autograd.grad(result, wanted, grad.to(result.dtype))]


def in_f64(tensor):
    return (
        tensor.detach().double().requires_grad_(tensor.requires_grad)
        if tensor.is_floating_point()
        else tensor
    )


@pytest.mark.parametrize(
    ("options", "key_heads", "mask"),
    [
        ({"is_causal": True, "enable_gqa": True}, 1, None),
        ({"scale": 0.3}, 2, lambda shape: torch.rand(2, 1, *shape) < 0.7),
        ({}, 2, lambda shape: torch.randn(2, *shape, dtype=torch.bfloat16)),
    ],
    ids=["causal", "masked", "learned bias"],
)
def test_errors_are_at_most_twice_pytorchs(tiled, options, key_heads, mask):
    arguments = [heads(2, 70, tiled), heads(key_heads, 135, tiled), heads(key_heads, 135, tiled)]
    if mask:
        mask = mask((70, 135)).to(tiled)
        arguments.append(mask.requires_grad_(mask.is_floating_point()))
    grad = heads(2, 70, tiled).detach()
    function = functools.partial(attend, **options)
    with new_report() as report:
        ours = with_gradients(fuse(lambda *each: function(*each), products="surefuse"), arguments, grad)
    assert not report().libraries
    pytorchs = with_gradients(function, arguments, grad)
    assert ours[0].stride() == pytorchs[0].stride()
    for mine, theirs, exact in zip(
        ours, pytorchs, with_gradients(function, list(map(in_f64, arguments)), grad), strict=True
    ):
        assert (mine - exact).norm() <= 2 * (theirs - exact).norm()


def test_the_composition_is_eagers(device):
    arguments = [heads(count, 9, device, 8, torch.float32) for count in (4, 2, 2)]
    mask = torch.rand(9, 9, device=device) < 0.5
    mask[3] = False
    assert_as_eager(lambda *each: attend(*each, enable_gqa=True), [*arguments, mask], products="surefuse")


@pytest.mark.parametrize("index", [0, (0, 0)])
def test_fewer_axes_are_taken(device, index):
    arguments = [heads(2, 9, device, 8, torch.float32) for _ in range(3)]
    with new_report() as report:
        assert_as_eager(lambda *each: attend(*(x[index] for x in each)), arguments, products="surefuse")
    assert any("attention" in name for region in report().regions for name in region.operators)


def test_the_operators_alone_are_eagers():
    arguments = [heads(count, 9, "cpu", 8, torch.float64) for count in (4, 2, 2)]
    arguments.append(torch.randn(9, 9, dtype=torch.float64, requires_grad=True))
    grad = torch.randn(2, 4, 9, 8)

    def whole(*each):
        return attention_operators.forward(*each, None, 0.0, False, None, 0.0, [0, 1, 2, 3])[0]

    expected = with_gradients(functools.partial(attend, enable_gqa=True), arguments, grad)
    torch.testing.assert_close(with_gradients(whole, arguments, grad), expected)


def test_dropout_drops_the_same_weights_in_both_passes(tiled):
    """With equal scores and the identity for values, the result is the weights."""
    keys, dropout = 64, 0.25
    zeros = torch.zeros(2, 2, keys, keys, device=tiled, dtype=torch.bfloat16)
    identity = (zeros + torch.eye(keys, device=tiled, dtype=torch.bfloat16)).requires_grad_()
    compiled = fuse(lambda q, k, v: attend(q, k, v, dropout_p=dropout), products="surefuse")
    weights, of_values = with_gradients(compiled, [zeros, zeros, identity], identity.detach())
    assert torch.equal(of_values, weights.mT)
    is_kept = weights != 0
    assert weights.max() == torch.tensor(1 / keys / (1 - dropout)).bfloat16()
    assert abs(is_kept.float().mean() - (1 - dropout)) < 0.02
    for axis in (-1, -2):
        both = is_kept & is_kept.roll(1, axis)
        assert abs(both.float().mean() - (1 - dropout) ** 2) < 0.02
    assert not torch.equal(compiled(zeros, zeros, identity), weights)


SCORE_FUNCTIONS = {
    "position bias": (lambda score, bias: score - bias, True),
    "soft cap": (lambda score, bias: (score / 2.0).tanh() * 2.0, True),
    "all in one": (
        lambda score, bias: torch.where(bias < 0.5, 3 * torch.tanh(score * 0.4) - bias, -torch.inf) / 2,
        True,
    ),
    "capped bias": (lambda score, bias: (score - bias).tanh(), False),
    "square": (lambda score, bias: score * score / 4, False),
}


@pytest.mark.parametrize("name", SCORE_FUNCTIONS)
def test_flex_attention_is_taken(tiled, name, monkeypatch):
    """A sliding window within documents. The loss takes the log-sum too."""
    length, (function, is_tiled) = 40, SCORE_FUNCTIONS[name]
    slopes, documents = torch.rand(2, device=tiled) / 8, torch.arange(length, device=tiled) // 25

    def sees(batch, head, query, key):
        return (key <= query) & (key > query - 9) & (documents[query] == documents[key])

    def changed(score, batch, head, query, key):
        return function(score, slopes[head] * (query - key))

    blocks = create_block_mask(sees, None, None, length, length, device=tiled)

    def flexible(*each):
        result, log_sum = flex_attention(*each, changed, blocks, enable_gqa=True, return_lse=True)
        return result + log_sum[..., None]

    def plain(query, key, value):
        keys = torch.arange(length, device=tiled)
        place = None, torch.arange(2, device=tiled)[:, None, None], keys[:, None], keys
        scores = changed(query @ key.mT / 32**0.5, *place).where(sees(*place), -torch.inf)
        return scores.softmax(-1) @ value + scores.logsumexp(-1, keepdim=True)

    arguments = [heads(count, length, tiled) for count in (2, 1, 1)]
    grad = heads(2, length, tiled).detach()
    if tiled == "cpu":  # PyTorch refuses gradients and the log-sum there, only because Inductor lacks them
        monkeypatch.setattr("torch.nn.attention.flex_attention._validate_device", lambda *_: None)
    with new_report() as report:
        ours = with_gradients(fuse(flexible, products="surefuse"), arguments, grad)
    assert any("attention" in each for each in report().regions[0].operators) == is_tiled
    for mine, exact in zip(ours, with_gradients(plain, list(map(in_f64, arguments)), grad), strict=True):
        assert (mine - exact).norm() <= 2**-7 * exact.norm()


@pytest.mark.parametrize(
    ("device", "kernel", "arguments"),
    [
        ("cpu", "flash_attention_for_cpu", lambda bias: (0.0, True)),
        ("cpu", "attention_math", lambda bias: (bias,)),
        pytest.param("cuda", "flash_attention", lambda bias: (0.0, True), marks=needs_gpu),
        pytest.param("cuda", "efficient_attention", lambda bias: (bias, True, 0.0, True), marks=needs_gpu),
        pytest.param("cuda", "cudnn_attention", lambda bias: (None, True, 0.0, True), marks=needs_gpu),
    ],
)
def test_a_chosen_kernel_is_taken(device, kernel, arguments):
    operator = getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}").default
    tensors = [heads(2, length, device) for length in (8, 16, 16)]
    rest = arguments(torch.randn(2, 2, 8, 16, device=device, dtype=torch.bfloat16))
    grad = heads(2, 8, device).detach()

    def chosen(*each):
        return operator(*each, *rest, scale=0.2)[0]

    with new_report() as report:
        ours = with_gradients(fuse(chosen, products="surefuse"), tensors, grad)
    assert "surefuse.attention" in " ".join(report().regions[0].operators)
    pytorchs = with_gradients(chosen, tensors, grad)
    assert ours[0].stride() == pytorchs[0].stride()
    for mine, theirs in zip(ours, pytorchs, strict=True):
        assert (mine - theirs).float().norm() <= 2**-7 * theirs.float().norm()


def test_a_kernel_whose_log_sum_is_used_stays_with_pytorch():
    x = heads(2, 8, "cpu").detach()
    with new_report() as report:
        assert_as_eager(
            lambda x: torch._scaled_dot_product_flash_attention_for_cpu(x, x, x), [x], products="surefuse"
        )
    assert len(report().libraries) == 1


@pytest.mark.parametrize(
    "options", [{}, {"norm_first": True, "activation": "gelu"}], ids=["norm last", "norm first"]
)
@torch.no_grad()
def test_the_fast_paths_of_modules_are_taken(device, options):
    """They give what training does. On a GPU, eager's fast path approximates the GELU."""
    layer = torch.nn.TransformerEncoderLayer(
        16, 2, 24, 0.0, batch_first=True, device=device, **options
    ).eval()
    padding = torch.arange(6, device=device) >= torch.tensor([[6], [4]], device=device)
    future = torch.ones(6, 6, dtype=torch.bool, device=device).triu(1)

    def both(x):
        attended = layer.self_attn(x, x, x, padding, average_attn_weights=not options)
        return layer(x, future, padding), *attended, layer.self_attn(x, x, x, need_weights=False)[0]

    x = torch.randn(2, 6, 16, device=device)
    with new_report() as report:
        ours = fuse(both, products="surefuse")(x)
    assert report().batch_invariant
    layer.train()
    torch.testing.assert_close(ours, both(x))


def test_eagers_errors_are_raised():
    x = torch.ones(1, 3, 4, 8)
    with pytest.raises(Exception, match="size|shape|head"):
        fuse(lambda q, k: attend(q, k, k), products="surefuse")(x.repeat(1, 2, 1, 1), x)


def test_a_librarys_attention_is_reported(device):
    x = heads(2, 8, device).detach()
    with new_report() as report:
        fuse(lambda x: attend(x, x, x), products="library")(x)
    assert ["attention" in each.operator for each in report().libraries] == [True]
    assert not report().batch_invariant


@needs_gpu
def test_attention_is_ours_by_default_on_hopper():
    x = heads(2, 8, "cuda")
    with new_report() as report:
        fuse(lambda x: attend(x, x, x))(x)
    assert report().batch_invariant == (torch.cuda.get_device_capability()[0] == 9)
