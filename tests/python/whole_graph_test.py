"""A graph is one program: what it shares, when it frees, and what a user can see of it."""

import inspect
import subprocess
import sys
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional

import surefuse
from comparing import assert_as_eager, fuse, new_report


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(16), nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x):
        return x + functional.dropout(self.down(functional.gelu(self.up(self.norm(x)))), 0.1)


def kernels_for(function, *arguments, **options):
    torch.compiler.reset()
    with new_report() as report:
        result = fuse(function, **options)(*arguments)
        if result is not None and result.requires_grad:
            result.sum().backward()
    return report().kernels


@pytest.mark.parametrize("products", ["library", "auto"])
def test_twelve_equal_layers_need_no_more_kernels_than_two(device, products):
    x = torch.randn(8, 16, device=device)
    models = (
        nn.Sequential(nn.Linear(16, 16), *(Layer() for _ in range(n)), nn.LayerNorm(16)) for n in (2, 12)
    )
    few, many = (kernels_for(model.to(device), x, products=products) for model in models)
    assert 0 < many <= few


def test_equal_parameters_share_a_kernel(device):
    def step(parameters, gradients):
        torch._foreach_add_(parameters, gradients, alpha=-0.1)

    assert kernels_for(step, *([torch.randn(40, device=device) for _ in range(16)] for _ in range(2))) == 1


def test_slices_of_stacked_weights_share_a_kernel(device):
    def function(x, weights, scales):
        for layer in range(len(scales)):
            x = (x * scales[layer]).tanh() @ weights
        return x

    x = torch.randn(16, 16, device=device)
    assert_as_eager(function, (x, x / 4, x[:12] + 1))
    assert kernels_for(function, x, x, x[:12] + 1) == kernels_for(function, x, x, x[:2] + 1)


def test_steps_through_a_dynamic_batch_share_their_kernels(device):
    def function(x, weights):
        states = [x[0]]
        for step in range(1, 12):
            states.append((x[step] + states[-1] @ weights).tanh())
        return torch.stack(states)

    weights = torch.randn(16, 16, device=device) / 4
    calls = [(torch.randn(12, batch, 16, device=device), weights) for batch in (5, 6, 7)]
    assert_as_eager(function, *calls, dynamic=True, tolerance=1e-4)
    assert kernels_for(function, *calls[0], dynamic=True) == kernels_for(function, *calls[0])


def test_the_layers_of_a_stacked_cache_share_their_kernels(device):
    def function(x, cache, row):
        for layer in range(len(cache)):
            cache[layer].index_copy_(0, row, x.tanh())
            x = x @ cache[layer].T @ cache[layer]
        return x

    x, row = torch.randn(1, 32, device=device), torch.tensor([3], device=device)
    few, many = (kernels_for(function, x, torch.randn(n, 64, 32, device=device), row) for n in (2, 12))
    assert few == many


def test_running_statistics_need_no_kernel_of_their_own(device):
    def function(x, mean, variance, weight):
        return functional.batch_norm(x @ weight, mean, variance, training=True) @ weight

    x, mean = torch.randn(8, 8, device=device), torch.randn(8, device=device)
    with new_report() as report:
        assert_as_eager(function, (x, mean, mean.exp(), x.T), tolerance=1e-4, products="library")
    assert report().regions[0].launches == 1


alive = []


@torch.library.custom_op("whole_graph_test::watch", mutates_args=())
def watch(x: torch.Tensor) -> torch.Tensor:
    """Notes how many of the tensors that it took or gave earlier still exist."""
    watch.seen = [each for each in watch.seen if each() is not None]
    alive.append(len(watch.seen))
    result = x + 1
    watch.seen += [weakref.ref(x.untyped_storage()), weakref.ref(result.untyped_storage())]
    return result


watch.register_fake(torch.empty_like)


def test_a_tensor_is_released_after_its_last_reader(device):
    def function(x):
        for _ in range(5):
            x = watch(x.sin())
        return x.cos()

    watch.seen, alive[:] = [], []
    fuse(function, strict=False)(torch.randn(9, device=device))
    assert alive == [0] * 5


def test_a_result_takes_the_memory_of_a_product_that_nothing_else_reads():
    x = torch.randn(256, 256)
    compiled = fuse(lambda x: ((x @ x).relu() @ x).tanh(), products="library")
    compiled(x)
    with torch.profiler.profile(profile_memory=True) as profile:
        result = compiled(x)
    torch.testing.assert_close(result, ((x @ x).relu() @ x).tanh())
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == 2 * x.nbytes


def test_a_large_gradient_waits_until_activations_are_freed():
    def loss(x, weight, head):
        for _ in range(30):
            x = (x @ weight).tanh()
        return (x @ head).square().sum()

    x, weight, head = torch.randn(64, 64), torch.randn(64, 64) / 8, torch.randn(64, 500) / 8
    given = x.requires_grad_(), weight, head.requires_grad_()
    assert_as_eager(loss, given, tolerance=1e-3)
    result = fuse(loss, products="library")(*given)
    with torch.profiler.profile(record_shapes=True) as profile:
        result.backward()
    products = [event.input_shapes for event in profile.events() if event.name == "aten::mm"]
    assert products.index([[64, 64], [64, 500]]) > 3


@torch.library.custom_op("whole_graph_test::transposed", mutates_args=())
def transposed(x: torch.Tensor) -> torch.Tensor:
    return x.T.contiguous().T


transposed.register_fake(torch.empty_like)


def test_a_step_may_give_other_strides_than_its_trace(device):
    x = torch.randn(3, 5, device=device)
    torch.testing.assert_close(fuse(lambda x: transposed(x + 1) * x, strict=False)(x), (x + 1) * x)


def test_the_bodies_of_control_flow_are_fused(device):
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin() @ x, lambda x: (x @ x).softmax(0), (x,))
        return y * 2

    x = torch.rand(4, 4, device=device)
    with new_report() as report:
        assert_as_eager(function, (x.clone().requires_grad_(),), ((-x).requires_grad_(),), tolerance=1e-5)
    assert {"aten.sin.default", "aten._softmax.default"} <= {
        name for region in report().regions for name in region.operators
    }


@pytest.mark.parametrize("turns", [0, 3])
def test_a_loop_is_fused(turns, device):
    def function(x, count):
        return torch.while_loop(lambda i, x: i > 0, lambda i, x: (i - 1, (x * 2).tanh()), (count, x))[1] + 1

    assert_as_eager(function, (torch.randn(5, device=device), torch.tensor(turns, device=device)))


def test_a_nested_region_is_compiled_once(device):
    @torch.compiler.nested_compile_region
    def block(x, weight):
        return (x @ weight).sigmoid() + x

    def function(x, weight):
        return block(block(block(x, weight), weight), weight)

    x, weight = (torch.randn(4, 4, device=device, requires_grad=True) for _ in range(2))
    with new_report() as report:
        assert_as_eager(function, (x, weight), tolerance=1e-5)
    assert sum(region.operators.count("aten.sigmoid.default") for region in report().regions) in (1, 2)


def test_kernels_show_in_the_profiler(device):
    compiled = fuse(lambda x: (x.exp() @ x).softmax(0), products="library")
    x = torch.rand(4, 4, device=device)
    with new_report() as report:
        compiled(x)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            compiled(x)
    assert set(report().regions[0].kernels) <= {event.name for event in profile.events()}
    assert (report().kernels, report().launches) == (2, 4)
    assert [each.operator for each in report().libraries] == ["aten.mm.default"]
    assert surefuse.report(clear=True).launches == 4
    assert str(surefuse.report()) == "regions: 0, with 0 operators; fallbacks: 0; kernels: 0; launches: 0"


def ranks(x):
    y = x + 1
    return y.kthvalue(2).values


def looks_up(table, words, places):
    rows = functional.embedding(words, table) @ table.T
    return rows.gather(1, places) + 1


def line_in(function, number):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + number}"


def test_a_fallback_has_its_source_line():
    with new_report() as report:
        fuse(ranks, strict=False)(torch.randn(5))
    assert [each.source for each in report().fallbacks] == [line_in(ranks, 2)]


@pytest.mark.parametrize(("word", "place", "operator", "line"), [(9, 0, "embedding", 1), (0, 9, "gather", 2)])
def test_a_bad_index_names_the_operator_and_its_line(word, place, operator, line):
    with pytest.raises(surefuse.Error, match="index is out of range") as raised:
        fuse(looks_up, products="library")(torch.randn(4, 3), torch.tensor([word]), torch.tensor([[place]]))
    assert str(raised.value).endswith(f"for aten.{operator}.default at {line_in(looks_up, line)}")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_bad_index_on_a_gpu_names_the_operator_and_its_line(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch\n"
        "take = torch.compile(lambda x, index: x.gather(0, index) + 1, backend='surefuse')\n"
        "take(torch.ones(3).cuda(), torch.tensor([7]).cuda()).cpu()\n"
    )
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert f"aten.gather.default at {script}:2" in ended.stderr
    assert "an index is out of range" in ended.stderr


@torch.library.custom_op("whole_graph_test::noise", mutates_args=())
def noise(x: torch.Tensor) -> torch.Tensor:
    return torch.rand_like(x)


noise.register_fake(torch.empty_like)


@torch.compiler.nested_compile_region
def nested_noise(x):
    return torch.rand_like(x)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("draw", [noise, nested_noise, torch.randn_like, lambda x: x.clone().exponential_()])
def test_equal_calls_draw_their_own_numbers(draw, trains, device):
    compiled = fuse(lambda x, weight: (draw(x) - draw(x)) * weight, strict=False)
    assert compiled(torch.ones(64, device=device), torch.ones(64, device=device, requires_grad=trains)).any()


@pytest.mark.parametrize("trains", [False, True])
def test_equal_results_have_their_own_memory(trains, device):
    def function(x):
        return x.sort().values, x.sort().values, (x + 1).split(2)[0], (x + 1).split(2)[0]

    assert_as_eager(function, (torch.randn(4, 3, device=device, requires_grad=trains),), strict=False)


def test_zeros_of_either_sign_stay_apart(device):
    assert_as_eager(lambda x: 1 / (x * 0.0) - 1 / (x * -0.0), (torch.ones(3, device=device),))


def test_addcmul_saves_no_copy_of_its_operand(device):
    def bytes_moved(affine):
        def layers(x, bias, weight, matrix):
            for _ in range(6):
                x = x + affine(bias, weight, x).bfloat16() @ matrix * weight
            return x

        inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((256, 64), 64, 64)]
        with new_report() as report:
            fuse(layers)(*inputs, torch.eye(64, device=device, dtype=torch.bfloat16))
        return sum(size for region in report().regions for _, size in region.traffic)

    assert bytes_moved(torch.addcmul) <= bytes_moved(lambda bias, weight, x: bias + weight * x)
