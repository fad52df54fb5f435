"""One value has one set of bits. `generated_test.py` asks the same of random programs."""

import pytest
import torch
from torch import nn
from torch._functorch import config as aot_config
from torch.nn import functional

import surefuse
from comparing import fuse, new_report


def assert_same_bits(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def with_breaks(function, **options):
    return torch.compile(function, backend="surefuse", dynamic=False, options={"strict": True, **options})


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


def down_columns(h):
    results = h.sum(0), h.mean(-2), h.var(0), h.norm(dim=0), h.logsumexp(0), (1 + h / 999).prod(0)
    return *results, h.softmax(0).T, h.log_softmax(0).T, h.new_ones(len(h)) @ h


@pytest.mark.parametrize(
    ("shape", "move", "reduce"),
    [
        ((70, 24), lambda x, w: w @ x.T, down_columns),
        ((70, 137, 5, 24), lambda x, w: x.permute(1, 2, 0, 3).sin(), lambda h: [h.mean((0, 1))]),
        ((70, 3, 1100), lambda x, w: x.permute(1, 2, 0).sin(), lambda h: [h.sum((0, 1)), h.var((0, 1))]),
    ],
    ids=["matrix", "two axes", "planes"],
)
def test_any_kept_axis_may_be_the_batch_after_a_graph_break(shape, move, reduce, device):
    def broken(x, w):
        h = move(x, w)
        torch._dynamo.graph_break()
        return reduce(h)

    x, w = torch.randn(shape, device=device), torch.randn(411, 24, device=device) / 4
    whole = fuse(lambda x, w: reduce(move(x, w)))(x, w)
    torch.testing.assert_close(whole, reduce(move(x, w)), rtol=1e-4, atol=1e-3)
    for rows in (1, 5, 70):
        assert_same_bits(with_breaks(broken)(x[:rows], w), [each[:rows] for each in whole])


@torch.library.custom_op("equal_bits_test::transposed", mutates_args=())
def transposed(x: torch.Tensor) -> torch.Tensor:
    return x.T.clone(memory_format=torch.contiguous_format)


transposed.register_fake(lambda x: x.new_empty(x.shape[::-1]))


def test_a_batch_that_one_of_pytorch_s_operators_moved_keeps_its_bits(device):
    x = torch.randn(70, 411, device=device)
    compiled = torch.compile(lambda x: down_columns(transposed(x).tanh()), backend="surefuse", dynamic=False)
    whole = fuse(lambda x: down_columns(x.T.tanh()))(x)
    for rows in (1, 5, 70):
        assert_same_bits(compiled(x[:rows]), [each[:rows] for each in whole])


@torch.compiler.disable
def uncompiled(x):
    return x


class Projection(nn.Module):
    """Puts the batch last."""

    def __init__(self, end=lambda h: h):
        super().__init__()
        self.weight, self.end = nn.Parameter(torch.randn(411, 24) / 4), end

    def forward(self, x):
        return self.end(self.weight @ x.T)


class Total(nn.Module):
    def forward(self, h):
        return h.sum(0)


def total_after_a_break(h):
    return uncompiled(h).sum(0)


def total_before_a_break(h):
    return uncompiled(h.sum(0))


def total_in_a_loop(h):
    for layer in (uncompiled, Total()):
        h = layer(h)
    return h


def total_in_a_branch(h):
    return torch.cond(h[0, 0] > 0, lambda h: h.sum(0), lambda h: h.sum(0), (h,))


def with_a_hook():
    model = Projection(uncompiled)
    model.register_forward_hook(lambda module, arguments, h: h.sum(0))
    return model


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda: Projection(total_after_a_break),
        lambda: Projection(total_before_a_break),
        lambda: Projection(total_in_a_loop),
        lambda: Projection(total_in_a_branch),
        lambda: nn.Sequential(Projection(uncompiled), Total()),
        with_a_hook,
    ],
    ids=["resumed", "nested", "loop", "branch", "sequential", "hook"],
)
@torch.no_grad()
def test_only_the_first_graph_is_taken_to_have_the_batch_first(build, in_place, device):
    model, x = build().to(device), torch.randn(70, 24, device=device)
    whole = fuse(lambda w, x: (w @ x.T).sum(0))(*model.parameters(), x)
    if in_place:
        model.compile(backend="surefuse", dynamic=False)
    compiled = model if in_place else with_breaks(model)
    for rows in (5, 70):
        assert_same_bits(compiled(x[:rows]), whole[:rows])


@pytest.mark.parametrize("weight", [nn.Parameter, torch.clone], ids=["parameter", "plain"])
@pytest.mark.parametrize(
    "function", [lambda h: h / h.norm(dim=0), lambda h: h.softmax(0)], ids=["norm", "softmax"]
)
def test_the_gradient_of_a_moved_batch_is_alike_in_any_batch(function, weight, device):
    def gradient(compiled, rows):
        part = x[:rows].clone().requires_grad_()
        return torch.autograd.grad(compiled(part), part, grad[:, :rows].contiguous())[0]

    x, w = torch.randn(70, 24, device=device), weight(torch.randn(411, 24, device=device) / 4)
    grad = torch.randn(411, 70, device=device)
    # By default a GPU leaves the products of a backward pass to cuBLAS.
    whole = fuse(lambda x: function(w @ x.T), dynamic=False, products="surefuse")
    together = gradient(whole, 70)
    torch.testing.assert_close(together, gradient(lambda x: function(w @ x.T), 70))
    for rows in (1, 5):
        assert_same_bits(gradient(whole, rows), together[:rows])
    broken = with_breaks(lambda x: function(uncompiled(w @ x.T)), products="surefuse")
    assert_same_bits(gradient(broken, 70), together)


def test_the_gradient_through_a_branch_is_alike_in_any_batch(device):
    def normalize(h):
        return h / h.norm(dim=0)

    def gradient(rows):
        part = h[:, :rows].contiguous().requires_grad_()
        return torch.autograd.grad(compiled(part), part, grad[:, :rows].contiguous())[0]

    h, grad = torch.randn(2, 4111, 70, device=device)
    compiled = with_breaks(lambda h: torch.cond(h[0, 0] > 0, normalize, normalize, (h,)))
    together = gradient(70)
    for rows in (1, 5):
        assert_same_bits(gradient(rows), together[:, :rows])


def test_a_gradient_of_compiled_autograd_is_alike_in_any_batch(device):
    def gradient(rows):
        scale = torch.ones(rows, device=device, requires_grad=True)
        result = h[:, :rows].contiguous() * scale
        with torch._dynamo.compiled_autograd._enable(with_breaks):
            result.backward(grad[:, :rows].contiguous())
        return scale.grad

    h, grad = torch.randn(2, 4111, 70, device=device)
    together = gradient(70)
    for rows in (1, 5):
        assert_same_bits(gradient(rows), together[:rows])


@pytest.mark.parametrize("weight", [nn.Parameter, torch.clone], ids=["parameter", "plain"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: x / w.sum(0),
        lambda x, w: x @ functional.normalize(w, dim=0).T,
        lambda x, w: x @ torch._weight_norm(w, w[:1].abs(), 1).T,
        lambda x, w: (x[:, None] * w.softmax(0)).sum(2),
        lambda x, w: w.sum(0)[x.argmax(1)],
        lambda x, w: (x[:, None] * functional.batch_norm(w, None, None, training=True)).sum(2),
    ],
    ids=["sum", "normalize", "weight norm", "softmax", "index", "batch norm"],
)
@torch.no_grad()
def test_a_sum_down_a_weight_is_alike_in_any_batch_and_after_a_break(function, weight, device):
    x, w = torch.randn(3, 20, device=device), weight(torch.randn(3000, 20, device=device))
    whole = with_breaks(function)(x, w)
    torch.testing.assert_close(whole, function(x, w), rtol=1e-3, atol=1e-5)
    assert_same_bits(with_breaks(function)(x[:1], w), whole[:1])
    assert_same_bits(with_breaks(lambda x, w: function(uncompiled(x), w))(x, w), whole)


@pytest.mark.parametrize("width", [3, 20, 200])
def test_a_normalized_weight_on_the_left_is_alike_in_any_batch(width, device):
    x, w = torch.randn(70, width, device=device), torch.rand(3000, width, device=device)
    jitted = surefuse.jit(lambda x, w: ((w / w.sum(0)) @ x.T).T)
    for rows in (1, 3):
        assert_same_bits(jitted(x[:rows], w), jitted(x, w)[:rows])


def test_a_sum_that_reaches_the_batch_through_pytorch_is_alike_after_a_break(device):
    x, w = torch.randn(3, 20, device=device), torch.randn(3000, 20, device=device)

    def run(before):
        return torch.compile(lambda x, w: before(x) - transposed(w.sum(0)[:, None]), backend="surefuse")(x, w)

    assert_same_bits(run(lambda x: x), run(uncompiled))


def test_a_sum_down_a_weight_is_alike_before_a_break(device):
    x, w = torch.randn(3, 20, device=device), torch.randn(3000, 20, device=device)
    whole = fuse(lambda x, w: x / w.sum(0))(x, w)
    assert_same_bits(with_breaks(lambda x, w: x / uncompiled(w.sum(0)))(x, w), whole)


def kernels_of(function, *arguments):
    """Of the forward and the backward pass."""
    torch.compiler.reset()
    with new_report() as report:
        result = with_breaks(function)(*arguments)
        if result.requires_grad:
            result.backward(torch.ones_like(result))
        return [region.kernels for region in report().regions]


@pytest.mark.parametrize("has_break", [False, True])
def test_sums_over_the_batch_stay_free_in_training(has_break, monkeypatch, device):
    layers = nn.Linear(48, 48), nn.BatchNorm1d(48), nn.LayerNorm(48), nn.GroupNorm(4, 48), nn.PReLU(48)
    model, x = nn.Sequential(*layers).to(device), torch.randn(500, 48, device=device, requires_grad=True)

    def run(x):
        return model(uncompiled(x) if has_break else x) * layers[0].bias

    kernels = kernels_of(run, x)
    monkeypatch.setattr("surefuse._torch.batch.may_have_moved", lambda node: False)
    assert kernels == kernels_of(run, x)


@pytest.mark.parametrize("function", [Total(), lambda x: x - x.mean(0)], ids=["module", "function"])
def test_a_sum_over_the_first_axis_of_the_users_input_stays_free(function, monkeypatch, device):
    x = torch.randn(500, 48, device=device, requires_grad=True)
    kernels = kernels_of(function, x)
    monkeypatch.setattr("surefuse._torch.batch.may_have_moved", lambda node: False)
    assert kernels == kernels_of(function, x)


@aot_config.patch(enable_autograd_cache=True)
def test_a_cached_first_graph_does_not_serve_after_a_break(device):
    h = torch.randn(411, 70, device=device)
    assert kernels_of(Total(), h) != kernels_of(total_in_a_loop, h)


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
