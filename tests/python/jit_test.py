import collections
import math
import subprocess
import sys
import threading
from pathlib import Path

import numpy
import pytest
import torch

import surefuse

PROGRAMS = Path(__file__).parents[2] / "examples" / "programs"


def ramp(*shape, dtype="float32"):
    return (numpy.arange(math.prod(shape)) % 11 - 4).astype(dtype).reshape(shape)


def assert_close(got, expected):
    assert type(got) is type(expected)
    torch.testing.assert_close(got, expected)


@surefuse.jit
def rms_norm(x, w):
    return x * surefuse.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w


def test_numpy_arrays_of_any_layout():
    read_only = numpy.broadcast_to(ramp(1, 6), (4, 6))
    for x in (ramp(4, 6), ramp(6, 4).T, ramp(8, 6)[::-2], read_only, ramp(0, 6)):
        assert_close(rms_norm(x, ramp(6)), x / numpy.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * ramp(6))


def test_torch_tensors(device):
    x, w = torch.randn(4, 6, device=device), torch.nn.Parameter(torch.randn(6, device=device))
    with torch.no_grad():
        for tensor in (x, x._neg_view()):
            assert_close(rms_norm(tensor, w), torch.rms_norm(tensor.resolve_neg(), [6], w, 1e-6))
    with pytest.raises(surefuse.Error, match="torch.compile"):
        rms_norm(x, w)


class Foreign:
    """A tensor of a library that Surefuse does not know."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(tensor):
        return Foreign(numpy.from_dlpack(tensor))


def test_any_producer_of_dlpack():
    for x in (ramp(4, 6), ramp(4, 6) * 3):
        assert_close(rms_norm(Foreign(x), Foreign(ramp(6))).array, rms_norm(x, ramp(6)))


def test_one_trace_serves_other_sizes_and_numbers():
    traces = []

    @surefuse.jit
    def function(x, scale, step):
        traces.append(x.shape)
        return x.reshape(-1, x.shape[-1]).sum(axis=0) * scale / x.shape[0] + step

    for shape, scale, step in [((2, 3, 4), 0.5, 1), ((5, 7, 6), 2.0, -8), ((2, 3, 4), 3.0, 9)]:
        x = ramp(*shape)
        assert_close(function(x, scale, step), x.sum((0, 1)) * scale / shape[0] + step)
    assert len(traces) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.sum(n),
        lambda x, n: x * math.sqrt(n) if n > 0 else -x,
        lambda x, n: x + n if x.shape[0] > 2 else x - n,
        lambda x, n: x[:, :1] * x,
        lambda x, n: x[1:].squeeze() + n,
    ],
)
def test_python_may_look_at_sizes_and_numbers(function):
    compiled = surefuse.jit(function)
    for x, n in [(ramp(2, 5), 0), (ramp(2, 5), 1), (ramp(3, 5), 1)]:
        assert_close(compiled(x, n), function(x, n))


def test_nested_arguments_and_results():
    Pair = collections.namedtuple("Pair", "low high")

    @surefuse.jit
    def function(pair, mode="plain", *, extra=None):
        total = rms_norm(pair.low, 2) if mode == "norm" else pair.low + pair.high
        return {"total": total if extra is None else total * extra["gain"], "parts": [pair.high, mode]}

    x, y = ramp(3), ramp(3) + 1
    result = function(Pair(x, y), extra={"gain": numpy.float32(2)})
    assert_close(result["total"], (x + y) * 2)
    assert result["parts"][1] == "plain"
    assert not numpy.shares_memory(result["parts"][0], y)
    assert_close(function(Pair(x, y), "norm")["total"], x / numpy.sqrt((x * x).mean()) * 2)


@pytest.mark.parametrize(
    ("function", "argument", "error", "message"),
    [
        (lambda x: x + x[1:], ramp(4), surefuse.Error, r"cannot add f32\[4\] and f32\[3\]"),
        (lambda x: x if x.sum() > 0 else -x, ramp(4), TypeError, "surefuse.where"),
        (lambda x: x + ramp(4), ramp(4), TypeError, "passed to it as arguments"),
        (lambda x: None, ramp(4), TypeError, "must return a tensor"),
        (lambda x: x.astype("bf16"), ramp(4), TypeError, "NumPy has no dtype"),
        (lambda x: x, ramp(4, dtype="complex64"), TypeError, "complex64"),
        (lambda x: x, ramp(4, dtype=">f4"), TypeError, ">f4"),
        (lambda x: x, numpy.ma.masked_less(ramp(4), 0), TypeError, "mask"),
        (lambda x: x[x], ramp(4, dtype="int64") * 9, surefuse.Error, "index"),
    ],
)
def test_errors(function, argument, error, message):
    with pytest.raises(error, match=message):
        surefuse.jit(function)(argument)


def test_functions_need_a_trace():
    with pytest.raises(surefuse.Error, match="surefuse.jit"):
        surefuse.exp(1.0)


def test_other_threads_run_while_it_compiles(monkeypatch, tmp_path):
    """The compiler here waits for a file that only a Python thread writes."""
    started, go, compiler = tmp_path / "started", tmp_path / "go", tmp_path / "compiler"
    compiler.write_text(
        f"""#!/bin/sh
case "$*" in *-shared*)
  touch {started}
  timeout 30 sh -c 'until [ -e {go} ]; do sleep 0.01; done' || exit
esac
exec c++ "$@"
"""
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("SUREFUSE_CXX", str(compiler))
    monkeypatch.setenv("SUREFUSE_CACHE", "off")
    monkeypatch.setattr(surefuse._devices, "open_device", surefuse._devices.open_device.__wrapped__)
    results = []
    thread = threading.Thread(target=lambda: results.append(surefuse.jit(lambda x: x * 7)(ramp(3))))
    thread.start()
    while thread.is_alive() and not started.exists():
        thread.join(0.01)
    go.touch()
    thread.join()
    assert started.exists()
    assert_close(results[0], ramp(3) * 7)


def test_load_takes_inputs_by_position_and_by_name():
    layer_norm = surefuse.load(PROGRAMS / "layer_norm.fuse")
    x, weight, bias = (torch.randn(shape, dtype=torch.bfloat16) for shape in ([3, 16], [16], [16]))
    expected = torch.layer_norm(x, [16], weight, bias)
    torch.testing.assert_close(layer_norm(x, weight, bias)[0], expected)
    torch.testing.assert_close(layer_norm(x, bias=bias, weight=weight)[0], expected)
    with pytest.raises(TypeError, match=r"takes \(x, weight, bias\)"):
        layer_norm(x)
    with pytest.raises(surefuse.Error, match="weight"):
        layer_norm(x, weight[1:], bias)


def test_load_takes_symbols_by_name(tmp_path):
    (tmp_path / "ramp.fuse").write_text("symbol K\ninput x: f32[M]\ny = x[:, None] * iota(K)\noutput y\n")
    function = surefuse.load(tmp_path / "ramp.fuse")
    for count in (3, 5):
        assert_close(function(ramp(2), K=count), ramp(2)[:, None] * numpy.arange(count, dtype="float32"))
    with pytest.raises(TypeError, match="integer"):
        function(ramp(2), K=2.5)
    with pytest.raises(surefuse.Error, match="missing.fuse"):
        surefuse.load(tmp_path / "missing.fuse")


def test_works_without_pytorch():
    code = """
import sys
sys.modules["torch"] = None
import numpy, surefuse
assert surefuse.jit(lambda x: x + 1)(numpy.ones(3)).tolist() == [2, 2, 2]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
