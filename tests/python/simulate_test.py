import pytest
import torch
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from triton.tools.tensor_descriptor import TensorDescriptor

import surefuse
import tutorial_kernels as tutorials


def kinds(result):
    return {finding["kind"] for finding in result.findings}


def with_gradients(function, inputs, slope):
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = function(*inputs)
    return [each.float() for each in (result, *torch.autograd.grad(result, inputs, slope.to(result.dtype)))]


def test_a_persistent_softmax():
    x = torch.randn(10, 200)[:, :150]
    with surefuse.simulate() as checked:
        y = tutorials.softmax(x)
    torch.testing.assert_close(y, x.softmax(1))
    assert checked.text == "1 launch on sm_90: passed\n"


@pytest.mark.parametrize("length", [100, 700])
def test_a_layer_norm_and_its_gradient_under_locks(length):
    inputs, slope = [torch.randn(9, length), torch.randn(length), torch.randn(length)], torch.randn(9, length)
    with surefuse.simulate():
        got = with_gradients(tutorials.LayerNorm.apply, inputs, slope)
    torch.testing.assert_close(
        got, with_gradients(lambda x, *rest: torch.layer_norm(x, [length], *rest), inputs, slope)
    )


def test_a_lock_that_is_not_taken_is_found():
    inputs = [torch.randn(9, 700), torch.randn(700), torch.randn(700)]
    with pytest.raises(surefuse.Error, match="race: .* of sums"), surefuse.simulate():
        tutorials.LayerNorm.apply(inputs[0].requires_grad_(), *inputs[1:], False).backward(
            torch.randn(9, 700)
        )


@pytest.mark.parametrize("target", ["sm_90", "sm_80"])
def test_an_autotuned_product(target):
    a, b = torch.randn(80, 96).half(), torch.randn(48, 96).half().T
    with surefuse.simulate(target) as checked:
        c = tutorials.matmul(a, b)
    torch.testing.assert_close(c, (a.float() @ b.float()).half())
    assert f"2 launches on {target}" in checked.text


def test_attention_and_its_gradient():
    *inputs, slope = torch.randn(4, 2, 128, 32).half()

    def exact(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(
            q.float(), k.float(), v.float(), is_causal=True
        )

    with surefuse.simulate():
        got = with_gradients(tutorials.CausalAttention.apply, inputs, slope)
    torch.testing.assert_close(got, with_gradients(exact, inputs, slope), rtol=0, atol=1e-2)


@triton.jit
def moments(x, y, N: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * N + tl.arange(0, N))
    _, m2, count = triton_helpers.welford(values, tl.zeros_like(values), tl.full([N], 1, tl.float32), 0)
    tl.store(y + tl.program_id(0), m2 / count + tl.sum(values * values))


@pytest.mark.parametrize("length", [64, 1024])
def test_reductions_do_not_race(length):
    x, y = torch.randn(8, length), torch.empty(8)
    with surefuse.simulate():
        moments[(8,)](x, y, length)
    torch.testing.assert_close(y, x.var(1, correction=0) + x.square().sum(1))


@triton.jit
def add(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(y + i, i < n) + tl.load(x + i, i < n), i < n)


def test_a_tile_that_is_smaller_than_its_block_is_updated_in_place():
    y = torch.ones(64)
    with surefuse.simulate():
        add[(1,)](y, y, 64, 64)
        add[(0,)](y, y, 64, 64)
    assert (y == 2).all()


def test_a_view_ends_where_its_elements_do():
    x, y = torch.ones(100), torch.zeros(100, 2)
    with surefuse.simulate(raises=False) as checked:
        for _ in range(2):
            add[(1,)](x[:60], y.flatten(), 64, 64)
        add[(1,)](x, y[:, 0], 64, 64)
    assert [(each["kind"], each["argument"], each["kernel"]) for each in checked.findings] == [
        ("out-of-bounds", "x", "add"),
        ("out-of-bounds", "y", "add"),
    ]
    assert "| tl.store(y + i" in checked.text


def test_what_torch_empty_gives_is_unwritten_until_something_writes_it():
    x = torch.ones(64)
    with surefuse.simulate(raises=False) as checked:
        y = torch.empty(64)
        y[:32] = surefuse.jit(lambda a: a + 1)(x[:32])
        add[(1,)](x, y, 32, 64)
        assert checked
        add[(1,)](x, y, 64, 64)
    assert [(each["kind"], each["offset"]) for each in checked.findings] == [("uninitialized", 128)]


def test_findings_can_be_allowed_and_do_not_hide_an_exception():
    x = torch.ones(60)
    with surefuse.simulate(allow=["out-of-bounds"]) as checked:
        add[(1,)](x, torch.ones(64), 64, 64)
    assert checked.passed and checked.findings[0]["allowed"]
    with pytest.raises(KeyError), surefuse.simulate():
        add[(1,)](x, torch.ones(64), 64, 64)
        raise KeyError
    with pytest.raises(surefuse.Error, match="no kind of finding"), surefuse.simulate(allow="bounds"):
        pass
    with pytest.raises(surefuse.Error, match="'x' of add is on meta"), surefuse.simulate():
        add[(1,)](x.to("meta"), x, 64, 64)


@triton.jit
def hinted(x, y, stride, B: tl.constexpr):
    start = tl.multiple_of(tl.program_id(0) * stride, 16)
    tl.store(y + tl.program_id(0) * B + tl.arange(0, B), tl.load(x + start + tl.arange(0, B)))


def test_the_code_is_specialized_as_on_a_gpu():
    x, y = torch.randn(2000), torch.empty(1024)
    with surefuse.simulate(raises=False) as checked:
        hinted[(2,)](x[1:], y, 513, 512)  # Triton sees that this pointer is not aligned
        assert checked
        hinted[(2,)](x, y, 513, 512)
    assert kinds(checked) == {"misaligned"}


def tuned(kernel, *sizes, **options):
    return triton.autotune([triton.Config({"B": size}) for size in sizes], key=[], **options)(kernel)


def test_every_configuration_is_checked_and_the_update_happens_once():
    x, y = torch.ones(128), torch.ones(128)
    with surefuse.simulate(raises=False) as checked:
        tuned(add, 64, 128)[lambda meta: (128 // meta["B"],)](x, y, 128)
        assert checked and (y == 2).all()
        tuned(add, 128, 64)[(1,)](x, y, 128)
        assert kinds(checked) == {"wrong-result"} and (y == 3).all()
        tuned(add, 64, 128)[(2,)](x, y, 256)
    assert {each["configuration"][:5] for each in checked.findings if each["kind"] == "out-of-bounds"} == {
        "B=128"
    }


@triton.jit
def partial_sums(x, sums, total, B: tl.constexpr):
    tl.static_assert(B < 512)
    own = tl.sum(tl.load(x + tl.program_id(0) * B + tl.arange(0, B)))
    tl.store(sums + tl.program_id(0), own)
    tl.atomic_add(total, own)


def test_partial_results_may_depend_on_the_configuration():
    x, sums, total = torch.randn(512), torch.zeros(4), torch.ones(())
    with surefuse.simulate() as checked:
        kernel = tuned(partial_sums, 512, 128, 256, reset_to_zero=["total"])
        kernel[lambda meta: (512 // meta["B"],)](x, sums, total)
    torch.testing.assert_close([sums, total], [x.view(4, -1).sum(1), x.sum()])
    assert "Triton skips partial_sums with B=512" in checked.text


@triton.jit
def through_descriptors(source, table, scale: tl.float64, B: tl.constexpr):
    target = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tile = source.load([tl.program_id(0) * B, 0]) * scale
    tl.make_tensor_descriptor(target, [B, B], [B, 1], [B, B]).store([0, 0], tile.to(tl.float32))


@pytest.mark.parametrize("target", ["sm_90", "sm_80"])
def test_descriptors_and_tables_of_pointers(target):
    x, parts = torch.randn(32, 64)[:, :16], [torch.zeros(16, 16), torch.zeros(16, 16)]
    with surefuse.simulate(target):
        table = torch.tensor([part.data_ptr() for part in parts])
        through_descriptors[(2,)](TensorDescriptor.from_tensor(x, [16, 16]), table, 0.5, 16)
    assert torch.equal(torch.cat(parts), x / 2)


def test_a_kernel_that_was_made_for_the_interpreter_is_compiled(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    kernel = triton.jit(add.fn)
    with surefuse.simulate(raises=False) as checked:
        kernel[(1,)](torch.ones(60), torch.ones(64), 64, 64)
    assert kinds(checked) == {"out-of-bounds"}
    assert triton.knobs.runtime.interpret
