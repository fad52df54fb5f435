"""One value has one set of bits. `generated_test.py` asks the same of random programs."""

import pytest
import torch
from torch.nn import functional

from comparing import fuse


def assert_same_bits(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def test_an_element_is_divided_alike_alone_and_among_others(device):
    divide, x = fuse(lambda x: x / 0.73 + 1), torch.randn(256, device=device)
    assert_same_bits(torch.cat([divide(each.clone()) for each in x.split(1)]), divide(x))


@pytest.mark.parametrize("function", [torch.rsqrt, torch.log2, lambda c: (c / 8).exp()])
def test_a_constant_operand_rounds_as_one_from_memory(function, device):
    x, numbers = torch.randn(64, device=device), range(3, 67, 2)
    folded = fuse(lambda x: [x * function(x.new_full((), number)) for number in numbers])(x)
    loaded = fuse(lambda x, c: x * function(c))(x, x.new_tensor(numbers)[:, None])
    assert_same_bits(torch.stack(folded), loaded)


def test_a_norm_divides_by_its_length_alike_whether_that_is_static_or_dynamic(device):
    x, grad = torch.randn(64, 33, device=device, requires_grad=True), torch.randn(64, 33, device=device)
    results = [fuse(lambda x: functional.layer_norm(x, x.shape[1:]), dynamic)(x) for dynamic in (False, True)]
    assert_same_bits(*(torch.autograd.grad(each, x, grad)[0] for each in results))


def test_a_value_that_is_computed_twice_equals_itself(device):
    def keeps_the_top(x):
        y = (x.float() - 3) / 0.7
        return (y >= y.topk(1).values).any(1)

    assert fuse(keeps_the_top)(torch.randn(256, 512, device=device).bfloat16()).all()


def test_the_backward_pass_computes_the_forward_s_very_values(device):
    x = torch.randn(16, 33, device=device).bfloat16().requires_grad_()
    (slope,) = torch.autograd.grad(fuse(lambda x: (x.float() * 1.7e10).logsumexp(1).sum() / 1.7e10)(x), x)
    (expected,) = torch.autograd.grad((x.float() * 1.7e10).logsumexp(1).sum() / 1.7e10, x)
    torch.testing.assert_close(slope, expected)


def test_a_cut_that_follows_the_batch_changes_nothing(device):
    compiled = fuse(lambda a, w, g, b: (a + w) * g + b.cummax(1).values, dynamic=False, strict=False)
    (a, b), (w, g) = torch.randn(2, 16, 512, device=device), torch.randn(2, 512, device=device)
    assert_same_bits(compiled(a[:1].clone(), w, g, b[:1].clone()), compiled(a, w, g, b)[:1])


def test_one_more_result_changes_nothing(device):
    x, w, b = torch.randn(3, 64, 512, device=device)

    def results():
        return x * w + b, x / 3, torch.addcmul(b, x, w), (x.exp() * w).bfloat16()

    assert_same_bits(fuse(lambda: (*results(), x * w, x.exp()))()[:4], fuse(results)())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_channels_last_image_is_normalized_alike_alone_and_among_others(dtype, device):
    norm = fuse(functional.instance_norm, dynamic=False)
    x = torch.randn(8, 6, 40, 40, device=device, dtype=dtype).contiguous(memory_format=torch.channels_last)
    assert_same_bits(norm(x[:1]), norm(x)[:1])
    assert_same_bits(norm(x.contiguous()), norm(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_bias_is_added_alike_to_an_input_of_any_layout(dtype, device):
    layer = torch.nn.Linear(64, 64, device=device, dtype=dtype)
    x = torch.randn(4, 9, 64, device=device, dtype=dtype)
    expected = fuse(layer)(x.flatten(0, 1)).view(x.shape)
    last = fuse(lambda x: layer(x[:, -1:]), dynamic=False)
    assert_same_bits(last(x), expected[:, -1:])
    assert_same_bits(last(x[:1]), expected[:1, -1:])
    assert_same_bits(fuse(lambda x: layer(x[0, 0]))(x), expected[0, 0])
    assert_same_bits(fuse(functional.linear)(x[:, -1:], layer.weight, layer.bias[None]), expected[:, -1:])
    with torch.inference_mode():
        assert_same_bits(fuse(lambda x: layer(x.transpose(0, 1)))(x), expected.transpose(0, 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: torch.tensordot(x, a[:, 0], 1),
        lambda x, a, b: torch.inner(x, a[:, 0]),
        lambda x, a, b: torch.tensordot(x.unflatten(1, (8, 12)), a[:, 0].view(12, 8), ([2, -2], [0, 1])),
        lambda x, a, b: torch.linalg.multi_dot([x, a, b]),
        lambda x, a, b: torch.linalg.multi_dot([x, a, b, b.T, b[:, 0]]),
    ],
)
def test_a_composite_product_has_the_same_parts_for_any_batch(function, device):
    x, a, b = (torch.randn(each, device=device) for each in ((200, 192), (96, 48), (48, 16)))
    compiled, rows = fuse(function, dynamic=False), x[:, ::2]
    together = compiled(rows, a, b)
    torch.testing.assert_close(together, function(rows, a, b), rtol=1e-4, atol=1e-5 * together.abs().max())
    for layout in (rows, rows.contiguous()):
        assert_same_bits(torch.cat([compiled(row, a, b) for row in layout[:8].split(1)]), together[:8])


@pytest.mark.parametrize(
    "function",
    [
        lambda w, x: (w @ x.T).tanh().sum(0),
        lambda w, x: torch.einsum("nk,mk->nm", w, x).var(0),
        lambda w, x: (w[:, None] * x).flatten(1).sum(0).view(x.shape),
    ],
)
def test_a_sum_over_a_weights_first_axis_is_alike_in_any_batch(function, device):
    w, x = torch.randn(3000, 8, device=device), torch.randn(70, 8, device=device)
    compiled = fuse(function, dynamic=False)
    for rows in (1, 3):
        assert_same_bits(compiled(w, x[:rows]), compiled(w, x)[:rows])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: (x.flatten(0, 1).tanh().view(x.shape) + x).sum(0),
        lambda x, w: (x[0] + w[:, None]).flatten(0, 1).tanh().view(x.shape).mean(0),
        lambda x, w: (x[:, :, 0, None] * w[:, None]).sum(0),
        lambda x, w: w[(x[:, :, 0].abs() * 20).long()].sum(0),
        lambda x, w: (x @ w[0]).T,
        lambda x, w: (w[0] @ x.mT).T,
        lambda x, w: functional.linear(x, w[0]).T,
    ],
)
def test_a_sequence_first_program_is_alike_in_any_batch(function, device):
    x, w = torch.randn(70, 300, 16, device=device), torch.randn(300, 16, device=device)
    compiled = fuse(lambda x, w: function(x.transpose(0, 1), w), dynamic=False)
    together = compiled(x, w)
    torch.testing.assert_close(together, function(x.transpose(0, 1), w), rtol=1e-4, atol=1e-4)
    for rows in (1, 3):
        assert_same_bits(compiled(x[:rows], w), together[:rows])


@pytest.mark.parametrize("shape", [(70, 3000), (70, 300, 16), (70, 300, 3, 8)], ids=str)
def test_a_batch_that_moved_before_a_graph_break_keeps_its_bits(shape, device):
    def pooled(x, has_break):
        x = x.transpose(0, 1).tanh()
        if has_break:
            torch._dynamo.graph_break()
        return x.sum(0), x.var(0)

    x, compiled = torch.randn(shape, device=device), torch.compile(pooled, backend="surefuse", dynamic=False)
    whole = compiled(x, False)
    for rows in (1, 3, 70):
        assert_same_bits(compiled(x[:rows], True), tuple(each[:rows] for each in whole))


@pytest.mark.parametrize("length", [96, 333, 1100])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_sum_down_columns_has_the_bits_of_one_along_rows(length, dynamic, device):
    x = torch.randn(3, length, 700, device=device)
    compiled = fuse(lambda x: (x.sum(1), x.var(1), x.softmax(1)), dynamic)
    assert_same_bits(compiled(x), compiled(x.mT.contiguous().mT))


def test_an_encoder_layer_has_the_same_bits_with_gradients_and_without(device):
    layer = torch.nn.TransformerEncoderLayer(32, 2, 32, 0.0, batch_first=True).to(device, torch.bfloat16)
    torch.nn.init.normal_(layer.self_attn.in_proj_bias)
    compiled, x = fuse(layer.eval()), torch.randn(3, 5, 32, device=device, dtype=torch.bfloat16)
    with torch.no_grad():
        inferred = compiled(x)
    assert_same_bits(compiled(x), inferred)
