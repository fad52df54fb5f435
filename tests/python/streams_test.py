"""`with torch.cuda.stream(s)` and waits inside a compiled function."""

import pytest
import torch
from torch import fx
from torch._dynamo import graph_bytecode_inputs
from torch.fx.experimental.proxy_tensor import make_fx

from comparing import fuse, needs_gpu, new_report
from surefuse._devices import Numerics
from surefuse._torch import backend, streams

CYCLES = 100_000_000  # for which a stream is kept busy, so that work on another would come too early


class MockStream(torch.Stream):
    def __new__(cls, number, log):
        stream = super().__new__(cls, stream_id=number, device_index=0, device_type=1)
        stream.log = log
        return stream

    def __init__(self, number, log):
        pass

    def wait_stream(self, other):
        self.log.append(f"{self.stream_id} waits for {other.stream_id}")

    def record_event(self):
        return f"the event of {self.stream_id}"

    def wait_event(self, event):
        self.log.append(f"{self.stream_id} waits for {event}")


@pytest.fixture
def log(monkeypatch):
    """What is done with two streams, of which the first is current."""
    entries = []
    table = [MockStream(number, entries) for number in range(2)]
    monkeypatch.setattr(graph_bytecode_inputs, "get_external_object_by_index", lambda index: table[index])
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda device=None: table[0])
    monkeypatch.setattr(torch.accelerator, "set_stream", lambda each: entries.append(f"on {each.stream_id}"))
    return entries


@pytest.mark.parametrize(
    ("is_backward", "expected"),
    [(False, ["on 1", "on 0", "on 0"]), (True, ["on 1", "1 waits for 0", "on 0", "0 waits for 1", "on 0"])],
)
def test_each_stream_has_regions_of_its_own(is_backward, expected, log):
    x = torch.randn(5)
    module = make_fx(lambda x: ((x * 2).sin() + x * 3,), tracing_mode="fake")(x)
    (sine,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
    sine.meta["custom"] = {"stream": 1}
    with new_report() as report:
        run = backend._compile_aten_graph(
            module,
            [x],
            options=backend.Options(Numerics(), strict=True, products="auto"),
            is_backward=is_backward,
        )
    torch.testing.assert_close(run([x]), ((x * 2).sin() + x * 3,))
    assert [len(region.operators) for region in report().regions] == [1, 1, 2]
    assert log[: len(expected)] == expected


def test_methods_of_streams_become_operators(log):
    graph = fx.Graph()
    first, second = (
        graph.call_function(graph_bytecode_inputs.get_external_object_by_index, (i,)) for i in (0, 1)
    )
    graph.call_method("wait_stream", (second, first))
    graph.call_method("wait_event", (first, graph.call_method("record_event", (second,))))
    graph.output(())
    module = fx.GraphModule({}, graph)
    streams.keep_waits(module)
    traced = make_fx(lambda: fx.Interpreter(module).run(), tracing_mode="real")()
    log.clear()
    traced()
    assert log == ["1 waits for 0", "0 waits for the event of 1"]


def write_late(x, stream):
    """Queues an update of `x`, which work on any other stream would overtake."""
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)
        x.add_(1)


@needs_gpu
def test_work_runs_on_its_stream():
    side, x = torch.cuda.Stream(), torch.zeros(64, 64, device="cuda")

    def function(x):
        with torch.cuda.stream(side):
            y = (x * 2) @ x + 1
        torch.cuda.current_stream().wait_stream(side)
        return y * 3

    compiled = fuse(function)
    compiled(x)
    write_late(x, side)
    assert compiled(x).unique().tolist() == [(2 * 64 + 1) * 3]
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@needs_gpu
@pytest.mark.parametrize("kind", ["event", "stream"])
def test_nothing_is_read_before_a_wait(kind):
    side, event = torch.cuda.Stream(), torch.Event("cuda")
    x, late = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")

    def function(x, late):
        doubled = x * 2
        if kind == "event":
            event.wait()
        else:
            torch.cuda.current_stream().wait_stream(side)
        return doubled + late

    compiled = fuse(function)
    event.record(side)
    compiled(x, late)
    write_late(late, side)
    event.record(side)
    assert compiled(x, late).unique().tolist() == [3]


@needs_gpu
def test_gradients_cross_streams():
    side = torch.cuda.Stream()

    def function(x):
        hidden = x.sin()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            branch = (hidden * x).tanh()
        torch.cuda.current_stream().wait_stream(side)
        return (branch + hidden).sum()

    x = torch.randn(512, 512, device="cuda", requires_grad=True)
    compiled, expected = fuse(function), torch.autograd.grad(function(x), x)
    delay = torch.zeros(1, device="cuda")
    for _ in range(2):
        result = compiled(x)
        write_late(delay, side)
        torch.testing.assert_close(torch.autograd.grad(result, x), expected)
