import copy
import functools

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import surefuse
from comparing import assert_as_eager, fuse, new_report


@pytest.fixture
def randn(device):
    return lambda *shape, grad=False, **options: torch.randn(
        shape, device=device, requires_grad=grad, **options
    )


def test_fuses_between_a_librarys_products(randn):
    def block(x, weight, bias):
        hidden = functional.gelu(functional.layer_norm(x, [8], bias) @ weight + bias)
        return (x + hidden @ weight).softmax(-1)

    with new_report() as report:
        arguments = randn(2, 3, 8, grad=True), randn(8, 8, grad=True), randn(8, grad=True)
        assert_as_eager(block, arguments, tolerance=1e-4, products="library")
    forward, _ = report().regions
    assert [name.split(".")[1] for name in forward.operators] == [
        "native_layer_norm",
        "add",
        "gelu",
        "add",
        "_softmax",
    ]
    assert forward.launches == 3


def test_a_cheap_value_is_computed_again_rather_than_stored(randn):
    def gated(x, weight):
        return functional.silu(x @ weight) * (x @ weight.T)

    with new_report() as report:
        assert_as_eager(gated, (randn(4, 8), randn(8, 8)))
    assert [region.launches for region in report().regions] == [1]


@pytest.mark.parametrize("prepare", [lambda x: x, torch.Tensor.float], ids=["bf16", "widened"])
def test_cross_entropy_saves_its_logits_and_nothing_larger(prepare, randn, device):
    x, weight = randn(6, 2, dtype=torch.bfloat16, grad=True), randn(2, 50, dtype=torch.bfloat16)
    loss = fuse(lambda x, target: functional.cross_entropy(prepare(x @ weight), target))(
        x, torch.arange(6, device=device)
    )
    (logits,) = (saved for saved in loss.grad_fn.saved_tensors if saved.shape == (6, 50))
    torch.testing.assert_close(logits, x @ weight)


def test_the_gradient_of_logits_takes_their_place_unless_they_are_the_callers(randn, device):
    def loss(x, weight):
        return functional.cross_entropy(x @ weight, torch.arange(6, device=device))

    arguments = randn(6, 8, grad=True), randn(8, 50, grad=True)
    expected = torch.autograd.grad(loss(*arguments), arguments)
    result = fuse(loss)(*arguments)
    logits = next(saved for saved in result.grad_fn.saved_tensors if saved.shape == (6, 50))
    torch.testing.assert_close(torch.autograd.grad(result, arguments), expected)
    torch.testing.assert_close(logits.sum(1), torch.zeros(6, device=device))

    own = randn(6, 50, grad=True)
    before = own.detach().clone()
    fuse(functional.cross_entropy)(own, torch.arange(6, device=device)).backward()
    assert torch.equal(own, before)


def test_a_retained_graph_keeps_what_it_saved(randn, device):
    x, weight = randn(6, 8, grad=True), randn(8, 50)
    result = fuse(lambda x: functional.cross_entropy(x @ weight, torch.arange(6, device=device)))(x)
    first, second = (torch.autograd.grad(result, x, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)


def test_the_gradient_of_cross_entropy_needs_no_sum(randn, device):
    target = torch.tensor([3, -100, 0], device=device)
    with new_report() as report:
        assert_as_eager(functional.cross_entropy, (randn(3, 5, grad=True), target, randn(5).abs()))
    assert "aten.sum.dim_IntList" not in report().regions[-1].operators


def test_one_graph_serves_every_size(randn):
    def halves(x, scale, shift):
        first, second = x.flatten(0, 1).chunk(2, -1)
        return (first * second * scale + shift).sum(0) / x.shape[0], x.roll(shift, 1)[:, 1:] + 1

    calls = [(randn(3, 5, 8), 0.5, 2), (randn(4, 7, 12), 0.25, 3), (randn(3, 5, 8), 4.0, -3)]
    with new_report() as report:
        assert_as_eager(halves, *calls, dynamic=True)
    assert len(report().regions) == 1


def test_a_float_that_is_computed_from_sizes(randn):
    calls = [(randn(rows, 4, grad=True), randn(rows, 4)) for rows in (3, 5)]
    assert_as_eager(functional.mse_loss, *calls, dynamic=True)


def test_a_scalar_tensor_is_rounded_where_eager_rounds_it():
    def function(x, scalar):
        return x + scalar, x * scalar, x / scalar, x == scalar

    assert_as_eager(function, (torch.randn(99).bfloat16(), torch.tensor(0.3)), tolerance=0)


def test_a_size_that_depends_on_data(randn):
    def positives(x):
        return (x[x > 0] * 2).softmax(0)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True), new_report() as report:
        assert_as_eager(positives, (randn(20),), (randn(20),), strict=False)
    assert [each.operator for each in report().fallbacks] == ["aten.index.Tensor"]


def test_results_have_the_strides_and_the_sharing_of_eager(randn):
    def function(image, matrix):
        doubled = matrix.T * 2
        return image.relu(), doubled, doubled[1:], matrix * 1, matrix.T, matrix.clone(), doubled.contiguous()

    assert_as_eager(function, (randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last), randn(4, 6)))


def overwrite_with_transpose(a, b):
    a.copy_(a.T + b)
    return a.sum(0)


def swap(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)


def read_after_a_product(a, b):
    wide = a.double()
    a[1:, ::2] += b[1:, ::2]
    return (b.round() @ b.round()).double() + wide  # whole numbers, which add exactly in any order


def write_by_mask_and_index(a, b):
    a[a > 0] = 2.0
    b[:, torch.arange(2, device=b.device) * -3] = a[:, :2]
    return a


@pytest.mark.parametrize(
    "function", [overwrite_with_transpose, swap, read_after_a_product, write_by_mask_and_index]
)
def test_mutates_inputs(function, randn):
    assert_as_eager(function, (randn(20, 20), randn(20, 20)))


def test_autograd_notices_a_mutation(randn):
    x, weight = randn(4), randn(4, grad=True)
    product = (x * weight).sum()
    fuse(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_autocast(randn, device):
    def function(x, weight):
        with torch.autocast(device, torch.bfloat16):
            return functional.layer_norm(functional.linear(x, weight).relu(), [8]).sum(0)

    assert_as_eager(function, (randn(4, 8, grad=True), randn(8, 8, grad=True)), tolerance=2e-2)


def test_a_recomputed_value_still_equals_its_maximum(randn):
    def function(x, scale):
        return (x * scale).log_softmax(1).exp(), (x / scale + x).amax(1)

    assert_as_eager(function, (randn(5, 19, grad=True), randn(1) * 3e12), tolerance=1e-4)


def test_dropout_draws_once_for_each_use_and_follows_the_seed(device):
    compiled = fuse(lambda x: (functional.dropout(x, 0.25), functional.dropout(x, 0.25)))
    x = torch.ones(20_000, device=device, requires_grad=True)
    torch.manual_seed(1)
    first, second = compiled(x)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    assert (first != second).float().mean().item() == pytest.approx(2 * 0.25 * 0.75, abs=0.02)
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    assert not torch.equal(compiled(x)[0], first)
    torch.manual_seed(1)
    assert torch.equal(compiled(x)[0], first)


def test_a_checkpoint_drops_the_same_elements_again(device):
    def dropped(x):
        return checkpoint(lambda x: functional.dropout(x, 0.5) * x, x, use_reentrant=False)

    x = torch.ones(1000, device=device, requires_grad=True)
    y = fuse(dropped, strict=False)(x)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * y)


def test_an_optimizer_step(randn):
    eager = torch.nn.ParameterList([randn(5, 3), randn(7)])
    ours = copy.deepcopy(eager)
    optimizers = [torch.optim.AdamW(each.parameters(), lr=0.1, foreach=True) for each in (eager, ours)]
    steps = [
        optimizers[0].step,
        torch.compile(optimizers[1].step, backend="surefuse", options={"strict": True}),
    ]
    for _ in range(2):
        for a, b in zip(eager, ours, strict=True):
            a.grad = b.grad = torch.randn_like(a)
        for step in steps:
            step()
    torch.testing.assert_close(list(ours), list(eager))


def test_an_index_out_of_range_raises():
    for function in (lambda x, i: x.index_select(0, i), lambda x, i: x.index_fill(0, i, 1.0)):
        with pytest.raises(surefuse.Error, match="index"):
            fuse(function)(torch.ones(3), torch.tensor([1, 3]))


def test_reports_each_fallback_with_its_reason(randn):
    def function(x):
        return (x + 1).kthvalue(2).values * 2, (x.to(torch.complex64) * 1j).abs()

    with new_report() as report:
        assert_as_eager(function, (randn(9),), strict=False)
    assert "aten.kthvalue.default: Surefuse does not have this operator" in str(report())
    assert "aten.abs.default: torch.complex64 is not supported" in str(report())
    with pytest.raises(RuntimeError, match="strict is set.*\n  aten.kthvalue.default"):
        fuse(function)(randn(9))


@pytest.mark.parametrize("options", [{"maths": "portable"}, {"math": "fast"}, {"fma": 0.5}, {"strict": "no"}])
def test_refuses_a_bad_option(options):
    with pytest.raises(RuntimeError, match=f"ValueError.*{next(iter(options))}"):
        fuse(torch.sin, **options)(torch.ones(2))


@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"])
def test_takes_the_modes_of_inductor(mode):
    x = torch.randn(5)
    torch.testing.assert_close(torch.compile(torch.sin, backend="surefuse", mode=mode)(x), x.sin())


def test_refuses_an_unknown_mode():
    with pytest.raises(RuntimeError, match="no mode 'fastest'.*reduce-overhead"):
        torch.compile(torch.sin, backend="surefuse", mode="fastest")(torch.ones(2))


def test_takes_a_keyword_of_a_later_pytorch():
    later = functools.partial(torch._dynamo.lookup_backend("surefuse"), name="block", novelty=1)
    x = torch.randn(5)
    torch.testing.assert_close(torch.compile(torch.sin, backend=later)(x), x.sin())


def test_only_one_operator_rounds_a_product_and_a_sum_once(randn):
    def function(a, negated):
        return a * 0.3 + negated, torch.add(negated, a, alpha=0.3)

    a = randn(1000)
    assert [each.any() for each in fuse(function)(a, -(a * 0.3))] == [False, True]
    assert [each.any() for each in fuse(function, fma=False)(a, -(a * 0.3))] == [False, False]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_change_no_bits(dtype, randn):
    def function(x, weight):
        return functional.group_norm(x, 2, weight, weight), x.log_softmax(-1), functional.rms_norm(x, [300])

    compiled = fuse(function)
    arguments = randn(8, 4, 300, grad=True, dtype=dtype), randn(4, grad=True, dtype=dtype)
    with torch.no_grad():
        expected = compiled(*arguments)
    torch.testing.assert_close(compiled(*arguments), expected, rtol=0, atol=0)


def test_saves_each_region_as_a_program_that_runs(tmp_path, monkeypatch, randn):
    monkeypatch.setenv("SUREFUSE_PROGRAM_DIR", str(tmp_path))
    x = randn(3, 11)
    y = fuse(lambda x: x.cos().mean(1))(x)
    (program,) = tmp_path.glob("*.fuse")
    assert torch.equal(surefuse.load(program)(x), y)
