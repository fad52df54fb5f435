"""Times several contenders in turns, so that a drifting clock or a busy neighbour affects all alike."""

import math
import statistics
import time
from collections.abc import Callable, Mapping

import torch

# A contender's call on its nth set of inputs.
Calls = Mapping[str, Callable[[int], object]]

_ROUNDS = 11
_BYTES_IN_ROTATION = 400 * 2**20
_MOST_SETS = 64
_LEAST_CALLS_IN_GRAPH = 8  # so that the graph's own start is a small part
_LONGEST_REPEATED = 50_000  # microseconds; a call that takes longer is timed once
_SECONDS_IN_TURN = 0.005
_SECONDS_IN_LONG_ROUND = 0.05
_LONG_ROUNDS = 3


def sets_for(device: str, bytes_moved: int) -> int:
    """How many sets of inputs and outputs to go through, so that a GPU's L2 never holds the next."""
    return 1 if device == "cpu" else min(max(math.ceil(_BYTES_IN_ROTATION / bytes_moved), 2), _MOST_SETS)


def copier(device: str, bytes_moved: int, sets: int) -> Callable[[int], object]:
    """Reads half of the bytes, and writes the other half into memory that exists."""
    words = bytes_moved // 8
    pairs = [[torch.rand(words, device=device) for _ in range(2)] for _ in range(sets)]

    def copy(position: int) -> object:
        source, target = pairs[position]
        # On a GPU, `copy_` would be a job for the copy engine, and not a kernel.
        return target.copy_(source) if device == "cpu" else torch.neg(source, out=target)

    copy(0)
    return copy


def time_on_gpu(calls: Calls, sets: int) -> dict[str, float]:
    """Median microseconds a call, in a CUDA graph that is replayed after L2 has been emptied."""
    count = sets * math.ceil(_LEAST_CALLS_IN_GRAPH / sets)
    slow = {name: once for name, call in calls.items() if (once := _time_once(call)) > _LONGEST_REPEATED}
    graphs = {name: _capture(call, sets, count) for name, call in calls.items() if name not in slow}
    cache_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    evictor = torch.zeros(cache_bytes, dtype=torch.float32, device="cuda")  # four times the cache
    events: dict[str, list[list[torch.cuda.Event]]] = {name: [] for name in graphs}
    for _ in range(_ROUNDS + 1):
        for name, (graph, _) in graphs.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            evictor.sum()  # reads, so that it leaves nothing to be written back
            start.record()
            graph.replay()
            end.record()
            events[name].append([start, end])
    torch.cuda.synchronize()
    return slow | {
        name: statistics.median(start.elapsed_time(end) for start, end in pairs[1:]) * 1e3 / count
        for name, pairs in events.items()
    }


def _time_once(call: Callable[[int], object]) -> float:
    call(0)  # the allocator may have to ask the driver
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call(0)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def _capture(
    call: Callable[[int], object], sets: int, count: int
) -> tuple[torch.cuda.CUDAGraph, list[object]]:
    """Results are kept, so that each set has outputs of its own."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    results: list[object] = [None] * sets
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # `torch.cuda.graph` would collect garbage, which takes longer than we do
        graph.capture_begin()
        try:
            for position in range(count):
                results[position % sets] = call(position % sets)
        finally:
            graph.capture_end()
    return graph, results


def time_on_cpu(calls: Calls) -> dict[str, float]:
    """Median microseconds a call. A lone thread's clock stops while others have its core."""
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter

    def seconds_each(call: Callable[[int], object], count: int) -> float:
        # One call does not bring its memory back into the cache, and whoever follows the copy would pay.
        for _ in range(count):
            call(0)
        start = clock()
        for _ in range(count):
            call(0)
        return (clock() - start) / count

    first = {name: seconds_each(call, 1) for name, call in calls.items()}
    counts = {name: math.ceil(_SECONDS_IN_TURN / seconds) for name, seconds in first.items()}
    count = _ROUNDS if sum(first.values()) < _SECONDS_IN_LONG_ROUND else _LONG_ROUNDS
    rounds = [{name: seconds_each(call, counts[name]) for name, call in calls.items()} for _ in range(count)]
    return {name: statistics.median(each[name] for each in rounds) * 1e6 for name in calls}
