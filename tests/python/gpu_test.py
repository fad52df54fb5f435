"""Streams, CUDA graphs and the allocator."""

import pytest
import torch

import surefuse
from comparing import assert_as_eager, fuse, needs_gpu

pytestmark = needs_gpu


def statistics(x):
    """Its sum down the columns needs a workspace, and more than one kernel."""
    y = x * 2 + 1
    return y, (y * y).sum(0)


@pytest.fixture(params=[surefuse.jit, fuse], ids=["jit", "torch.compile"])
def compiled(request):
    return request.param(statistics)


def keep_the_stream_busy():
    torch.cuda._sleep(200_000_000)


def test_runs_on_the_current_stream(compiled):
    x = torch.zeros(4096, 256, device="cuda")
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_the_stream_busy()  # a kernel on any other stream would see the zeros
        x.normal_()
        torch.testing.assert_close(compiled(x), statistics(x))


@pytest.mark.parametrize("warm", [True, False], ids=["warm", "new alignment"])
def test_is_captured_in_a_graph(compiled, warm):
    memory = torch.zeros(4096 * 256 + 1, device="cuda")
    aligned, shifted = memory[:-1].view(4096, 256), memory[1:].view(4096, 256)
    compiled(aligned)
    x = aligned if warm else shifted
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = compiled(x)
    for _ in range(3):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(results, statistics(x))


@pytest.mark.parametrize("rows", [3, 700, 6000])
@pytest.mark.parametrize("compiler", [surefuse.jit, fuse], ids=["jit", "torch.compile"])
def test_calls_that_overlap_see_all_that_the_one_before_wrote(compiler, rows):
    def reduced(x):
        return x.sum(0) % 7 + x * 3 % 1009

    def turned(x):
        return (x.permute(1, 0) + 1).reshape(x.shape)

    def chain(functions, x):
        for function in functions * 100:
            x = function(x)
        return x

    x = torch.randint(1009, (rows, 1000), device="cuda")
    functions = [compiler(reduced), compiler(turned), compiler(turned), torch.neg]
    expected = chain([reduced, turned, turned, torch.neg], x)
    chain(functions, x)
    keep_the_stream_busy()  # so that all the launches wait in the queue
    assert torch.equal(chain(functions, x), expected)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = chain(functions, x)
    graph.replay()
    assert torch.equal(result, expected)


def test_each_replay_drops_other_elements():
    dropout, x = fuse(torch.nn.functional.dropout), torch.ones(10_000, device="cuda")
    dropout(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = dropout(x)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert 0.45 < (y != first).float().mean() < 0.55


def test_results_come_from_the_allocator_of_pytorch_and_go_back(compiled):
    x = torch.randn(4096, 256, device="cuda")
    compiled(x)
    before = torch.cuda.memory_allocated()
    results = compiled(x)
    assert torch.cuda.memory_allocated() - before >= sum(each.nbytes for each in results)
    del results
    assert torch.cuda.memory_allocated() == before


def test_takes_scalar_tensors_from_the_host():
    def scale(x, factor):
        return x * factor.sqrt() + factor

    compiled, x = fuse(scale), torch.randn(100, device="cuda")
    for factor in (torch.tensor(2.0), torch.tensor(9.0)):
        torch.testing.assert_close(compiled(x, factor), scale(x, factor))


def test_reads_a_scalar_tensor_of_the_host_before_it_is_overwritten():
    def count(x, step):
        y = x * step
        step.add_(1)
        return y

    assert_as_eager(count, (torch.randn(100, device="cuda"), torch.tensor(2.0)))


def test_a_result_in_pinned_memory():
    assert fuse(lambda: torch.ones(3, pin_memory=True), strict=False)().is_pinned()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_gpu_of_its_tensors(compiled):
    x = torch.randn(64, 32, device="cuda:1")
    torch.testing.assert_close(compiled(x), statistics(x))
    assert torch.cuda.current_device() == 0


def test_refuses_tensors_on_two_devices():
    with pytest.raises(surefuse.Error, match="on cpu and cuda:0"):
        surefuse.jit(lambda a, b: a + b)(torch.ones(3), torch.ones(3, device="cuda"))


def test_kernels_show_by_name_in_the_profiler(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFUSE_KERNEL_DIR", str(tmp_path))
    function, x = surefuse.jit(lambda x: surefuse.erf(x) * 3), torch.randn(100, device="cuda")
    function(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function(x)
        torch.cuda.synchronize()
    (source,) = tmp_path.glob("*.cu")
    assert source.stem in {event.key for event in profile.key_averages()}


def test_a_long_cross_entropy_reads_its_logits_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFUSE_KERNEL_DIR", str(tmp_path))
    logits, targets = torch.randn(3, 20000, device="cuda"), torch.arange(3, device="cuda")
    assert_as_eager(lambda x, y: torch.nn.functional.cross_entropy(x, y, reduction="none"), (logits, targets))
    (source,) = tmp_path.glob("*.cu")
    assert source.stem.startswith("sum_exp")


def test_cupy_arrays_give_cupy_arrays_on_its_stream():
    cupy = pytest.importorskip("cupy")
    function = surefuse.jit(statistics)
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(64 * 32, dtype="float32").reshape(64, 32) % 7
        for _ in range(2):
            for got, expected in zip(function(x), statistics(x), strict=True):
                assert isinstance(got, cupy.ndarray)
                cupy.testing.assert_array_equal(got, expected)


def test_jax_arrays_give_jax_arrays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.numpy.arange(64 * 32, dtype="float32").reshape(64, 32) % 7
    for got, expected in zip(surefuse.jit(statistics)(x), statistics(x), strict=True):
        assert isinstance(got, jax.Array)
        assert got.device == x.device
        assert (got == expected).all()
