"""AOTAutograd's cache, `save_cache_artifacts` and `aot_compile`. A reset stands for a new process."""

import contextlib
import os
import runpy
import subprocess
import sys
from unittest import mock

import pytest
import torch
from torch._dynamo.utils import counters
from torch._functorch import config as aot_config
from torch._inductor import cudagraph_trees, cudagraph_utils
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

import surefuse
from comparing import assert_as_eager, fuse, new_report, observe
from surefuse._torch import cache_keys, caching, cuda_graphs, pickling, programs, regions, translation


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    """Gives a function that lists the files of a cache which starts empty."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "graphs"))
    with aot_config.patch(enable_autograd_cache=True):
        yield lambda: list(tmp_path.glob("graphs/aotautograd/*/*"))


@contextlib.contextmanager
def restart(*, hits):
    torch.compiler.reset()
    counters.clear()
    with mock.patch.object(translation, "translate", wraps=translation.translate) as translate:
        yield
    assert counters["aot_autograd"]["autograd_cache_hit"] == hits
    assert not (hits and translate.called)


def layer(x, weight):
    return functional.layer_norm(functional.gelu(x @ weight), [8]) * 2


def scale(x):
    return x.sin() * 3


def update_row(cache, row, position):
    cache.index_copy_(0, position, row * 2)
    return cache.sum(0)


def branch(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)) + 1


def with_effect(x):
    torch.ops.aten._print("an effect")
    return x.sin() * 3


def randn(*shape, grad=False):
    return torch.randn(shape, requires_grad=grad)


CASES = {
    "inference": (layer, lambda: (randn(4, 6), randn(6, 8))),
    "training": (layer, lambda: (randn(4, 6, grad=True), randn(6, 8, grad=True))),
    "update": (update_row, lambda: (randn(5, 3), randn(1, 3), torch.tensor([2]))),
    "checkpoint": (lambda x: checkpoint(scale, x, use_reentrant=False).exp(), lambda: (randn(5, grad=True),)),
    "constant": (lambda x: x * torch.tensor([1.0, 2, 3]), lambda: (randn(3),)),
    "composite": (lambda x: functional.one_hot(x, 4) * 2, lambda: (torch.tensor([0, 3]),)),
    "effect": (with_effect, lambda: (randn(5),)),
    "effect in training": (with_effect, lambda: (randn(5, grad=True),)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_graph_needs_no_new_program_or_kernel(name, tmp_path, monkeypatch):
    function, arguments = CASES[name]
    monkeypatch.setenv("SUREFUSE_PROGRAM_DIR", str(tmp_path / "programs"))
    with restart(hits=0), new_report() as report:
        assert_as_eager(function, arguments())
        first, saved = report(), sorted(tmp_path.glob("programs/*"))
    with restart(hits=1), new_report() as report, mock.patch.object(programs, "write", side_effect=KeyError):
        assert_as_eager(function, arguments())
        assert str(report()) == str(first)
        assert [each.kernels for each in report().regions] == [each.kernels for each in first.regions]
    assert sorted(tmp_path.glob("programs/*")) == saved != []


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_a_loaded_graph_has_its_bodies_and_its_opaque_subgraphs():
    nested = torch.compiler.nested_compile_region(scale)
    mask = create_block_mask(lambda batch, head, row, column: row >= column, 1, 1, 4, 4, device="cpu")

    def attend_twice(x):
        y = nested(nested(x))
        return flex_attention(y, y, y, score_mod=lambda score, *_: score.tanh(), block_mask=mask)

    for hits in (0, 1):
        with restart(hits=hits), new_report() as report:
            assert_as_eager(attend_twice, (randn(1, 1, 4, 16),), strict=False, products="library")
        assert [each.name for each in report().regions] == ["sin_mul"]


def test_a_loaded_graph_draws_the_same_numbers():
    results = []
    for hits in (0, 1):
        with restart(hits=hits):
            torch.manual_seed(1)
            results.append(fuse(lambda x: functional.dropout(x))(torch.ones(64)))
    assert torch.equal(*results) and 0 < results[0].count_nonzero() < 64


def test_a_loaded_optimizer_updates_its_own_parameters():
    for hits in (0, 1):
        ours = torch.nn.Parameter(randn(5))
        eager = torch.nn.Parameter(ours.detach().clone())
        ours.grad = eager.grad = randn(5)
        torch.optim.AdamW([eager], lr=0.1).step()
        with restart(hits=hits):
            torch.compile(torch.optim.AdamW([ours], lr=0.1).step, backend="surefuse")()
        torch.testing.assert_close(ours, eager)


def test_a_loaded_graph_writes_programs_for_new_sizes():
    def half(x):
        y = x * 2
        return y[: y.shape[0] // 2].sin() + y.numel()

    assert_as_eager(half, (randn(6, 4, grad=True),), dynamic=True)
    with restart(hits=1), mock.patch.object(programs, "write", wraps=programs.write) as write:
        assert_as_eager(half, (randn(6, 4, grad=True),), (randn(7, 5, grad=True),), dynamic=True)
    assert write.called


def test_a_loaded_graph_falls_back_unless_it_is_strict(monkeypatch):
    arguments = (randn(4, 6), randn(6, 8))
    for strict in (False, True):
        with restart(hits=0):
            assert_as_eager(layer, arguments, strict=strict)
    monkeypatch.setattr(surefuse._native, "plan_graph", mock.Mock(side_effect=surefuse.Error("refused")))
    with restart(hits=1), new_report() as report, pytest.warns(UserWarning, match="refused"):
        assert_as_eager(layer, arguments, strict=False)
    assert "aten.gelu.default" in [each.operator for each in report().fallbacks]
    with restart(hits=1), pytest.raises(surefuse.Error, match="strict is set"):
        fuse(layer)(*arguments)


def test_messages_follow_a_source_that_has_moved(tmp_path):
    source = "def pick(x, i):\n    y = x.kthvalue(1).values * x\n    return y.index_select(0, i) + 1\n"
    for hits, blank_lines in enumerate((0, 5)):
        path = tmp_path / f"model_{hits}.py"
        path.write_text("\n" * blank_lines + source)
        with restart(hits=hits), new_report() as report:
            pick = fuse(runpy.run_path(str(path))["pick"], strict=False)
            with pytest.raises(Exception, match=f"index_select.default at {path}:{blank_lines + 3}"):
                pick(randn(4), torch.tensor([4]))
        assert [each.source for each in report().fallbacks] == [f"{path}:{blank_lines + 2}"]


def test_a_loaded_backward_pass_spares_a_retained_graph():
    def loss(x, weight):
        return functional.cross_entropy(x @ weight, torch.arange(6))

    x, weight = randn(6, 8, grad=True), randn(8, 50)
    (expected,) = torch.autograd.grad(fuse(loss)(x, weight), x)
    with restart(hits=1):
        result = fuse(loss)(x, weight)
        for retain_graph in (True, True, False):
            assert torch.equal(torch.autograd.grad(result, x, retain_graph=retain_graph)[0], expected)
    assert not aot_config.bundled_autograd_cache


def test_a_loaded_graph_is_captured_as_a_traced_one(monkeypatch):
    def plan_capture(module, is_inference, forward=None):
        placeholders = tuple(cudagraph_utils.get_placeholder_info(module.graph))
        positions = {"host_scalars": (), "static": (0,), "mutated": ()}
        traces = {"stack_traces": ("a trace",), "placeholders": placeholders}
        return cuda_graphs.Capture(
            torch.device("cpu"), bool(forward), is_inference, **positions, **traces, is_possible=True
        )

    monkeypatch.setattr(cuda_graphs, "plan_capture", plan_capture)
    captures = []
    for hits, wanted in [(0, True), (1, True), (0, False)]:
        record = mock.Mock(side_effect=lambda function, *_, **__: function)
        with restart(hits=hits), mock.patch.object(cudagraph_trees, "cudagraphify_impl", record):
            assert_as_eager(layer, CASES["training"][1](), cuda_graphs=wanted)
        captures.append([(call.args[2], call.kwargs) for call in record.call_args_list])
    traced, loaded, plain = captures
    assert [keywords["is_backward"] for _, keywords in traced] == [False, True]
    assert loaded == traced and not plain


def attend(x):
    return functional.scaled_dot_product_attention(x, x, x) + 1


@pytest.mark.parametrize(
    ("options", "context"),
    [
        ({"math": "portable"}, contextlib.nullcontext),
        ({"fma": False}, contextlib.nullcontext),
        ({"strict": False}, contextlib.nullcontext),
        ({}, lambda: mock.patch.dict(os.environ, SUREFUSE_DISABLE_FMA="1")),
        ({}, lambda: mock.patch.object(cache_keys, "build", lambda: "another")),
        ({}, lambda: sdpa_kernel(SDPBackend.MATH)),
    ],
)
def test_what_shapes_a_graph_is_in_its_key(options, context, entries):
    x = randn(1, 2, 4, 8)
    fuse(attend)(x)
    with restart(hits=0), context():
        fuse(attend, **options)(x)
    assert len({each.parent for each in entries()}) == 2


@pytest.mark.parametrize("order", [("inductor", "surefuse"), ("surefuse", "inductor")])
def test_inductor_has_entries_of_its_own(order, entries):
    for backend in order:
        with restart(hits=0), aot_config.patch(bundled_autograd_cache=True):
            torch.compile(torch.mm, backend=backend)(randn(2, 2), randn(2, 2))
    assert len({each.parent for each in entries()}) == 2


@pytest.mark.parametrize(
    "switch",
    [
        lambda: torch.compiler.config.patch(force_disable_caches=True),
        lambda: aot_config.patch(enable_autograd_cache=False),
        lambda: mock.patch.dict(os.environ, SUREFUSE_CACHE="off"),
    ],
)
@pytest.mark.filterwarnings("ignore:dynamo_pgo force disabled")
def test_the_cache_can_be_turned_off(switch, entries):
    fuse(scale)(randn(5))
    with restart(hits=0), switch():
        assert_as_eager(scale, (randn(5),), (randn(5).double(),))
    assert len(entries()) == 1


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data.replace(b"sin(", b"cos(")]
)
def test_a_damaged_entry_is_replaced(damage, entries):
    fuse(scale)(randn(5))
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    for hits in (0, 1):
        with restart(hits=hits):
            assert_as_eager(scale, (randn(5),))


def test_a_graph_that_cannot_be_pickled_still_runs(entries):
    with mock.patch.object(pickling, "dumps", side_effect=RecursionError):
        assert_as_eager(scale, (randn(5, grad=True),))
    assert not entries()


def test_a_graph_that_was_left_to_pytorch_is_not_kept(entries):
    with mock.patch.object(regions, "cut", side_effect=KeyError), pytest.warns(match="a whole graph"):
        assert_as_eager(scale, (randn(5),), strict=False)
    assert not entries()


def define_operator(dtype=torch.float32, slope=1):
    @torch.library.custom_op("caching_test::convert", mutates_args=())
    def convert(x: torch.Tensor) -> torch.Tensor:
        return (x * slope).to(dtype)

    convert.register_fake(lambda x: torch.empty_like(x, dtype=dtype))
    convert.register_autograd(lambda context, gradient: gradient * slope)
    return lambda x: convert(x) * 2


def test_a_custom_operator_may_change():
    for hits, changes in [(0, {}), (1, {"slope": 2}), (0, {"dtype": torch.float64})]:
        with restart(hits=hits):
            assert_as_eager(define_operator(**changes), (randn(5),), strict=False)
    for slope in (1, 2):
        with restart(hits=0):
            assert_as_eager(define_operator(slope=slope), (randn(5, grad=True),), strict=False)


def test_a_composite_operator_may_change():
    for factor in (2, 3):
        with torch.library._scoped_library("caching_test", "FRAGMENT") as library, restart(hits=0):
            library.define("times(Tensor x) -> Tensor")
            library.impl("times", lambda x, factor=factor: x * factor, "CompositeImplicitAutograd")
            assert_as_eager(lambda x: torch.ops.caching_test.times(x), (randn(5),))


def test_a_graph_with_a_triton_kernel_has_no_key():
    graph = torch.fx.Graph()
    graph.output(())
    assert cache_keys.key_of(torch.fx.GraphModule({}, graph), ())
    with graph.inserting_before():
        graph.call_function(torch.ops.higher_order.triton_kernel_wrapper_mutation, (), {"kernel_idx": 0})
    assert not cache_keys.key_of(torch.fx.GraphModule({}, graph), ())


def save(function, path, *arguments):
    with torch._dynamo.config.patch(enable_aot_compile=True):
        compiled = fuse(function).aot_compile((arguments, {}))
    compiled.save_compiled_function(str(path))
    return compiled


def load(path):
    with path.open("rb") as file:
        return torch.compiler.load_compiled_function(file)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        *(CASES[name] for name in ("inference", "training", "update")),
        pytest.param(
            branch,
            lambda: (randn(5),),
            marks=pytest.mark.skipif(torch.__version__ < "2.12", reason="Dynamo cannot load its guards"),
        ),
    ],
)
def test_a_function_is_compiled_ahead_of_time(function, arguments, tmp_path):
    compiled = save(function, tmp_path / "saved", *arguments())
    with restart(hits=0), new_report() as report:
        loaded = load(tmp_path / "saved")
    assert report().regions
    for each in (compiled, loaded):
        given = arguments()
        torch.testing.assert_close(observe(each, given), observe(function, given))


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (caching, "FORMAT_VERSION", 99, "has format 99, and not 1"),
        (cache_keys, "build", lambda: "Surefuse 9", "saved by Surefuse 9"),
    ],
)
def test_a_file_of_another_release_is_refused(owner, name, value, message, tmp_path):
    with mock.patch.object(owner, name, value):
        save(scale, tmp_path / "saved", randn(5))
    with pytest.raises(surefuse.Error, match=message):
        load(tmp_path / "saved")


NEW_PROCESS = """
import pathlib, torch
from torch._dynamo.utils import counters

torch.backends.cudnn.allow_tf32 = False  # as in conftest.py: it chooses layouts, so it is in the key
torch.compiler.load_cache_artifacts(pathlib.Path("artifacts").read_bytes())
with open("saved", "rb") as file:
    loaded = torch.compiler.load_compiled_function(file)
from model import model

x = torch.randn(5, requires_grad=True)
for function in (loaded, torch.compile(model, backend="surefuse", options={"strict": True})):
    torch.testing.assert_close(*(torch.autograd.grad(each(x).sum(), x) for each in (function, model)))
assert counters["aot_autograd"]["autograd_cache_hit"] == 1, counters
"""


def test_artifacts_and_saved_functions_reach_a_process_with_empty_caches(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("def model(x):\n    return x.sin() * 3\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "model", raising=False)
    from model import model

    with torch.compiler._cache.CacheArtifactManager.with_fresh_cache():
        fuse(model)(randn(5, grad=True)).sum().backward()
        (tmp_path / "artifacts").write_bytes(torch.compiler.save_cache_artifacts()[0])
    save(model, tmp_path / "saved", randn(5, grad=True))
    empty = {name: str(tmp_path / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "SUREFUSE_CACHE_DIR")}
    subprocess.run([sys.executable, "-c", NEW_PROCESS], cwd=tmp_path, env={**os.environ, **empty}, check=True)


@torch.compiler.nested_compile_region
def add_to_row(cache, row):
    cache[1].add_(row)
    return cache.sum(0)


def test_a_nested_region_that_mutates_runs_after_a_restart():
    def function(cache, row):
        with torch.no_grad():
            return add_to_row(cache, add_to_row(cache, row)) + 1

    for _ in range(2):
        torch.compiler.reset()
        assert_as_eager(function, (randn(4, 3), randn(3)), strict=False)
