"""Whole models under Surefuse and its peers: step time, memory, the first step, and each kernel's share.

Each job and contender has a process, with empty caches. They compile side by side, and are then timed one
at a time.
"""

import argparse
import contextlib
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

import hardware
import jobs
import surefuse

CONTENDERS: dict[str, dict[str, Any]] = {
    "surefuse": {"backend": "surefuse"},
    "surefuse+graphs": {"backend": "surefuse", "mode": "reduce-overhead"},
    "library": {"backend": "surefuse", "options": {"products": "library"}},
    "library+graphs": {"backend": "surefuse", "options": {"products": "library", "cuda_graphs": True}},
    "all-products": {"backend": "surefuse", "options": {"products": "surefuse"}},
    "inductor": {},
    "inductor+graphs": {"mode": "reduce-overhead"},
    "eager": {"disable": True},
}
DEFAULT_CONTENDERS = ["surefuse", "surefuse+graphs", "inductor", "inductor+graphs", "eager"]
ALL_JOBS = jobs.JOBS | jobs.CPU_JOBS
WARM_UP_STEPS = 4
TURNS = 4
SECONDS_IN_A_TURN = 0.06
KERNELS_SHOWN = 12


@dataclass
class Result:
    job: str
    contender: str
    first_step_s: float = 0.0
    own_compile_s: float = 0.0  # Surefuse's part of the first step
    step_ms: float = 0.0
    host_ms: float = 0.0  # until the step has been queued
    peak_mib: float = 0.0
    value: float = 0.0  # the norm of what the step gives
    kernels: dict[str, tuple[float, int]] = field(default_factory=dict)  # microseconds and launches in a step


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs.JOBS), help=f"some of {', '.join(ALL_JOBS)}")
    parser.add_argument("--device", choices=["cuda", "cpu"], default=hardware.default_device())
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=DEFAULT_CONTENDERS)
    parser.add_argument("--processes", type=int, default=1, help="how many compile at once")
    parser.add_argument("--caches", type=Path, help="keep the caches here, so that a second run finds them")
    parser.add_argument("--kernels", action="store_true", help="list each contender's longest kernels")
    parser.add_argument("--out", type=Path, help="add each result to this file, as a line of JSON")
    options = parser.parse_args()
    if unknown := set(options.jobs) - ALL_JOBS.keys():
        parser.error(f"there is no job {unknown.pop()}")
    return options


def timed(step: Callable[[], Any], device: str) -> tuple[float, float]:
    """The seconds until the step has been queued, and until it has ended."""
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    step()
    queued = time.perf_counter()
    synchronize()
    return queued - start, time.perf_counter() - start


def kernel_times(step: Callable[[], Any], device: str) -> dict[str, tuple[float, int]]:
    with torch.profiler.profile(
        activities=[getattr(torch.profiler.ProfilerActivity, device.upper())]
    ) as profile:
        timed(step, device)
    attribute = "self_device_time_total" if device == "cuda" else "self_cpu_time_total"
    times = {event.key: (getattr(event, attribute), event.count) for event in profile.key_averages()}
    return dict(sorted((each for each in times.items() if each[1][0]), key=lambda each: -each[1][0]))


def wait_for_the_others(barrier: Any) -> None:
    with contextlib.suppress(threading.BrokenBarrierError):
        barrier.wait()


def measure(result: Result, device: str, with_kernels: bool, ready: Any, turn: Any) -> None:
    def compile(function: Any) -> Any:
        """A backend may do its imports here, or in the first step."""
        start = time.perf_counter()
        compiled = torch.compile(function, **CONTENDERS[result.contender])
        result.first_step_s = time.perf_counter() - start
        return compiled

    torch.manual_seed(0)
    try:
        step = ALL_JOBS[result.job](compile, device)
        result.first_step_s += timed(step, device)[1]
        print(
            f"{result.job} with {result.contender}: first step in {result.first_step_s:.1f} s",
            file=sys.stderr,
        )
        result.own_compile_s = sum(region.compile_seconds for region in surefuse.report().regions)
        if device == "cuda":
            # A replay allocates nothing, so its memory is that of the step which recorded it.
            torch.cuda.reset_peak_memory_stats()
        for _ in range(WARM_UP_STEPS):
            result.value = step().float().norm().item()
        result.peak_mib = torch.cuda.max_memory_allocated() / 2**20 if device == "cuda" else 0.0
    finally:
        torch.cuda.empty_cache()
        wait_for_the_others(ready)
    # Taking turns spreads each contender over time, and the best turn is the least disturbed by the machine.
    medians = []
    for _ in range(TURNS):
        with turn:
            step()
            count = max(3, math.ceil(SECONDS_IN_A_TURN / timed(step, device)[1]))
            times = [timed(step, device) for _ in range(count)]
        medians.append([1e3 * statistics.median(each) for each in zip(*times, strict=True)])
        wait_for_the_others(ready)
    result.host_ms, result.step_ms = map(min, zip(*medians, strict=True))
    with turn:
        result.kernels = kernel_times(step, device) if with_kernels else {}


def work(result: Result, options: argparse.Namespace, ready: Any, turn: Any, file: Path) -> None:
    folder = (options.caches or file.parent) / f"{result.job}-{result.contender}"
    for variable in ("SUREFUSE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = str(folder / variable.partition("_")[0].lower())
    measure(result, options.device, options.kernels, ready, turn)
    file.write_text(json.dumps(asdict(result)))
    wait_for_the_others(ready)  # a process that ends would disturb the one that is being timed


def run_together(batch: list[Result], options: argparse.Namespace, scratch: Path) -> list[Result]:
    # A fork has the imports, and no open GPU. But it would run our CPU kernels on one thread.
    context: Any = multiprocessing.get_context("fork" if options.device == "cuda" else "spawn")
    ready, turn = context.Barrier(len(batch)), context.Lock()
    names = [f"{each.job} with {each.contender}" for each in batch]
    running = [
        context.Process(target=work, name=name, args=(each, options, ready, turn, scratch / name))
        for name, each in zip(names, batch, strict=True)
    ]
    for process in running:
        process.start()
    while running := [process for process in running if process.is_alive()]:
        if len(running) < len(batch):
            ready.abort()  # one that has crashed would never arrive
        time.sleep(0.2)
    return [Result(**json.loads(file.read_text())) for name in names if (file := scratch / name).exists()]


def print_tables(results: list[Result], with_kernels: bool) -> None:
    print("\n| Job | Contender | Step, ms | Host, ms | Peak, MiB | First step, s | Our part, s | Result |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for each in results:
        times = f"{each.step_ms:.2f} | {each.host_ms:.2f} | {each.peak_mib:.0f} | {each.first_step_s:.1f}"
        own = f"{each.own_compile_s:.1f}" if each.own_compile_s else ""
        print(f"| {each.job} | {each.contender} | {times} | {own} | {each.value:.4g} |")
    for each in results if with_kernels else ():
        total = sum(micros for micros, _ in each.kernels.values())
        print(f"\n{each.job} with {each.contender}: {total / 1e3:.2f} ms in kernels")
        for name, (micros, count) in list(each.kernels.items())[:KERNELS_SHOWN]:
            print(f"{micros / total:6.1%} {micros:9.0f} us {count:4} x {name[:80]}")


def main() -> int:
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # asks for a GPU without opening it
    options = parse_arguments()
    wanted = [Result(job, contender) for job in options.jobs for contender in options.contenders]
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch:
        for first in range(0, len(wanted), options.processes):
            batch = run_together(wanted[first : first + options.processes], options, Path(scratch))
            results += batch
            if options.out:
                with options.out.open("a") as file:
                    file.writelines(json.dumps(asdict(each)) + "\n" for each in batch)
    results.sort(key=lambda each: (options.jobs.index(each.job), options.contenders.index(each.contender)))
    print(hardware.describe(options.device))
    print_tables(results, options.kernels)
    return 0 if len(results) == len(wanted) else 1


if __name__ == "__main__":
    sys.exit(main())
