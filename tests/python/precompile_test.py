"""The option `precompile`: after the first call, no size within its bounds waits for a kernel."""

from unittest import mock

import pytest
import torch
import transformers
from torch._functorch import config as aot_config
from torch.utils._pytree import tree_leaves

from comparing import fuse, new_report
from surefuse import _native
from surefuse._torch import precompiling, translation


def bounded(tensor, axis, most):
    torch._dynamo.mark_dynamic(tensor, axis, min=2, max=most)
    return tensor


def row_sums(x):
    return (x * 2).sum(1)


def counting_plans():
    return mock.patch.object(_native, "plan_graph", wraps=_native.plan_graph)


def test_no_call_within_the_bounds_is_planned_or_compiled(device):
    compiled = fuse(row_sums, precompile=True)
    with new_report() as report:
        compiled(bounded(bounded(torch.randn(3, 5, device=device), 0, 4), 1, 9))
        assert report().kernels > 1
    with counting_plans() as plan, torch.compiler.set_stance("fail_on_recompile"):
        for rows in range(2, 5):
            for columns in range(2, 10):
                x = torch.randn(rows, columns, device=device)
                torch.testing.assert_close(compiled(x), row_sums(x))
    assert not plan.called


def test_a_backward_pass_is_covered_too():
    compiled = fuse(lambda x: x.sin().sum(0), precompile=True)
    compiled(bounded(torch.randn(3, 4, requires_grad=True), 0, 6)).backward(torch.ones(4))
    x = torch.randn(6, 4, requires_grad=True)
    with counting_plans() as plan:
        compiled(x).backward(torch.ones(4))
    assert not plan.called
    torch.testing.assert_close(x.grad, x.cos())


def test_checks_in_the_function_bound_a_size_and_thin_it_out():
    def function(x):
        torch._check(len(x) <= 32)
        torch._check(len(x) % 8 == 0)
        return x + 1

    compiled = fuse(function, dynamic=True, precompile=True)
    with counting_plans() as plan:
        for length in (16, 8, 24, 32):
            assert compiled(torch.zeros(length)).tolist() == [1] * length
    assert {each.kwargs["outputs"][0][0].shape for each in plan.call_args_list} == {(8,), (16,), (24,), (32,)}
    assert all(each.kwargs["is_speculative"] for each in plan.call_args_list)


def test_a_graph_from_the_cache_plans_only_the_calls_that_bring_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(precompiling, "_CALLS_AT_ONCE", 4)

    def start():
        torch.compiler.reset()
        with aot_config.patch(enable_autograd_cache=True), new_report() as report, counting_plans() as plan:
            fuse(row_sums, precompile=True)(bounded(torch.randn(4, 5), 1, 16))
            return report().regions[0].kernels, plan.call_count

    kernels, plans = start()
    monkeypatch.setattr(translation, "translate", None)
    kernels_again, plans_again = start()
    assert kernels_again == kernels
    assert plans_again <= len(kernels) + 1 < plans


@pytest.mark.thorough
@torch.no_grad()
def test_decoding_from_a_growing_cache():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=50, **sizes)).eval()
    tokens = torch.randint(50, (1, 12))
    expected = model(tokens).logits
    cache = model(tokens[:, :3]).past_key_values
    for tensor in tree_leaves([(layer.keys, layer.values) for layer in cache.layers]):
        bounded(tensor, 2, 11)
    step = fuse(lambda token: model(token, past_key_values=cache).logits, precompile=True)
    step(tokens[:, 3:4].clone())
    with counting_plans() as plan:
        for i in range(4, 12):
            torch.testing.assert_close(step(tokens[:, i : i + 1].clone()), expected[:, i : i + 1])
    assert not plan.called


def test_a_size_without_a_bound_is_named():
    with pytest.warns(UserWarning, match=r"only the present value of L\['x'\].size\(\)\[0\]"):
        assert fuse(lambda x: x + 1, dynamic=True, precompile=True)(torch.zeros(3)).tolist() == [1] * 3


def test_a_size_that_depends_on_data_is_reported():
    compiled = fuse(lambda x: x[x > 0] * 2, precompile=True, strict=False)
    with (
        torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True),
        pytest.warns(UserWarning, match="a size depends on data"),
    ):
        assert compiled(bounded(torch.tensor([1, -1, 3]), 0, 4)).tolist() == [2, 6]


def test_too_many_sizes_are_refused():
    with pytest.raises(Exception, match=r"at most 65536 combinations.*size\(\)\[1\] from 2 to 300"):
        fuse(row_sums, precompile=True)(bounded(bounded(torch.randn(3, 5), 0, 300), 1, 300))
