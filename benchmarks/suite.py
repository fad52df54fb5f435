"""Runs the suite through torch.compile, beside a copy of the same bytes and the peers.

It checks each result, and writes table.md and results.json after every case and plot.png at the end. The
status is 1 if a case failed.
"""

import argparse
import functools
import multiprocessing
import os
import queue
import re
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import attention
import cases
import cliffs
import cpu_cliffs
import hardware
import irregular
import more_cliffs
import products
import untuned
import windows
from cases import Case
from measure import Measurer
from results import OURS, PEERS, Result, Run

_MEMORY_BOUND = {
    "cliffs": cliffs.PROGRAMS,
    "more_cliffs": more_cliffs.PROGRAMS,
    "cpu_cliffs": cpu_cliffs.PROGRAMS,
    "windows": windows.PROGRAMS,
    "untuned": untuned.PROGRAMS,
}
_OF_FIXED_SIZE: dict[str, Sequence[Case]] = {
    "products": products.PROGRAMS,
    "untuned_products": products.UNTUNED_PROGRAMS,
    "attention": attention.PROGRAMS,
    "square_products": products.SQUARE_PROGRAMS,
    "cpu_products": products.CPU_PROGRAMS,
    "untuned_cpu_products": products.UNTUNED_CPU_PROGRAMS,
    "cpu_attention": attention.CPU_PROGRAMS,
    "irregular": irregular.PROGRAMS,
}
_SETS = ("workloads", *_MEMORY_BOUND, *_OF_FIXED_SIZE)
_SECONDS_TO_EXIT = 3
_CORES_FOR_A_COMPILE = 5  # a case has up to three kernels, which compile at once


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default=hardware.default_device())
    parser.add_argument("--sets", nargs="+", choices=_SETS, default=["workloads"])
    parser.add_argument("--cases", default="", metavar="REGEX", help="only those whose name matches")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="none, if it is given no names")
    parser.add_argument("--portable", action="store_true", help="also with portable math")
    parser.add_argument("--dynamic", action="store_true", help="also with dynamic=True")
    parser.add_argument(
        "--compile-alone", action="store_true", help="first time our compiles on a GPU's idle host"
    )
    parser.add_argument(
        "--jobs", type=int, default=max(len(os.sched_getaffinity(0)) - 2, 1), help="processes"
    )
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one case")
    parser.add_argument("--out", type=Path, default=Path("build/benchmark"), metavar="DIR")
    return parser.parse_args()


def cases_of(name: str, on_gpu: bool) -> list[Case]:
    if name in _MEMORY_BOUND:
        return [case for each in _MEMORY_BOUND[name] for case in ([each] if on_gpu else each.cpu_cases())]
    if name in _OF_FIXED_SIZE:
        return [*_OF_FIXED_SIZE[name]]
    return cases.gpu_cases() if on_gpu else cases.cpu_cases()


def serve(connection: Connection, make_measurer: Callable[[], Measurer], job: str) -> None:
    measurer = make_measurer()
    while True:
        try:
            case = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(measurer, job)(case))
        except Exception:
            connection.send(Result(case.name, errors={"run": traceback.format_exc(limit=-4)}))


class Worker:
    """A process that takes one case after another. A failure may spoil it, so a new one then starts."""

    def __init__(self, make_measurer: Callable[[], Measurer], job: str) -> None:
        self._arguments = make_measurer, job
        self._process: Any = None

    def run(self, case: Case, timeout: float) -> Result | None:
        if self._process is None:
            self._connection, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("forkserver")
            self._process = context.Process(target=serve, args=(theirs, *self._arguments), daemon=True)
            self._process.start()
            theirs.close()
        result: Result | None = Result(case.name, errors={"run": f"no result within {timeout:g} s"})
        try:
            self._connection.send(case)
            if self._connection.poll(timeout):
                result = self._connection.recv()
        except (EOFError, OSError):
            result = Result(case.name, errors={"run": "the process died"})
        if result and ("run" in result.errors or (result.errors and not result.microseconds)):
            self.stop()
        return result

    def stop(self) -> None:
        if self._process is not None:
            self._connection.close()
            self._process.join(_SECONDS_TO_EXIT)
            self._process.kill()
            self._process.join()
            self._process = None


def share_out(todo: list[Case], workers: list[Worker], timeout: float, finish: Callable[[Any], None]) -> None:
    pending = queue.SimpleQueue[Case | None]()
    for case in [*todo, *[None] * len(workers)]:
        pending.put(case)
    lock = threading.Lock()

    def drive(worker: Worker) -> None:
        while case := pending.get():
            result = worker.run(case, timeout)
            with lock:
                finish(result)
        worker.stop()

    with ThreadPoolExecutor(len(workers)) as threads:
        list(threads.map(drive, workers))


def check_that_inductor_vectorizes() -> None:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("Inductor's probe for SIMD failed, so it would emit scalar code; try preloading libsleef.so")


def main() -> int:
    options = parse_arguments()
    on_gpu = options.device == "cuda"
    sets = {case: name for name in options.sets for case in cases_of(name, on_gpu)}
    todo = [case for case in sets if re.search(options.cases, case.name)]
    if not todo:
        sys.exit(f"no case matches '{options.cases}'")
    usual_peers = ("eager", "inductor", "tuned") if on_gpu else ("eager", "inductor")
    peers = usual_peers if options.peers is None else options.peers
    names = [*(name for name in OURS if getattr(options, name, True)), *peers]
    command = " ".join(["python benchmarks/suite.py", *sys.argv[1:]])
    run = Run(command, options.device, hardware.describe(options.device), names, [])
    order = [case.name for case in todo]
    options.out.mkdir(parents=True, exist_ok=True)

    compiled_alone: dict[str, Result] = {}

    def finish(result: Result) -> None:
        result.set = sets[todo[order.index(result.case)]]
        if alone := compiled_alone.get(result.case):
            result.compile_seconds |= alone.compile_seconds
        run.results = sorted([*run.results, result], key=lambda each: order.index(each.case))
        run.save(options.out)
        print(run.row(result), "FAILED" if result.errors else "", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            SUREFUSE_CACHE="off", TORCHINDUCTOR_COMPILE_THREADS="1", PYTORCH_NVML_BASED_CUDA_CHECK="1"
        )
        # Not Surefuse, whose CPU kernels keep to one thread in a process that was forked after its import.
        multiprocessing.set_forkserver_preload(["torch._dynamo", "torch._inductor.compile_fx"])
        lock = Path(folder, "lock")
        make_measurer = functools.partial(Measurer, options.device, names, lock)
        jobs = min(options.jobs, len(todo))
        if not on_gpu and set(peers) - {"eager", "deterministic"}:
            check_that_inductor_vectorizes()
            if jobs > 1:  # the cores cannot both compile and be timed, so compiling comes first
                workers = [Worker(make_measurer, "warm_caches") for _ in range(jobs)]
                share_out(todo, workers, options.timeout, lambda _: None)
        # Beside the peers' compilers, ours would be timed waiting for a core.
        if on_gpu and options.compile_alone:
            make_ours = functools.partial(Measurer, options.device, ["surefuse"], lock)
            workers = [
                Worker(make_ours, "compile_alone") for _ in range(max(jobs // _CORES_FOR_A_COMPILE, 1))
            ]
            share_out(todo, workers, options.timeout, lambda each: compiled_alone.update({each.case: each}))
        print(run.hardware, run.heading(), sep="\n", flush=True)
        workers = [Worker(make_measurer, "measure") for _ in range(jobs if on_gpu else 1)]
        share_out(todo, workers, options.timeout, finish)

    print(f"\n{run.summary()}", end="", flush=True)
    run.plot(options.out / "plot.png")
    return int(any(set(result.errors) - set(PEERS) for result in run.results))


if __name__ == "__main__":
    sys.exit(main())
