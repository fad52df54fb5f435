"""Finds the slow kernels of real models, by timing each beside a copy of its bytes.

It profiles a training step of each model, and ranks the kernels of all by the time that they lose. With
`--inductor` it also compares the time in each compiler's fused kernels. Both leave matrix products and
attention to the libraries here, since no copy says what those should take.
"""

import argparse
import contextlib
import fcntl
import functools
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy
import torch

import hardware
import surefuse
import timing
import zoo

SETS = {"tuned": zoo.TUNED, "held-out": zoo.HELD_OUT}
MODELS = zoo.TUNED | zoo.HELD_OUT
PROFILED_STEPS = 3
COPIED_BYTES = [4**power for power in range(7, 16)]
LARGE_BYTES = 10**7


@dataclass
class Profile:
    model: str
    compiler: str
    microseconds: dict[str, float] = field(default_factory=dict)  # in a step, by kernel
    traffic: list[tuple[str, int]] = field(default_factory=list)  # each launch of ours, with its bytes

    @property
    def fused_microseconds(self) -> float:
        ours = dict(self.traffic)
        is_fused = ours.__contains__ if ours else lambda name: name.startswith("triton_")
        return sum(time for name, time in self.microseconds.items() if is_fused(name))


@dataclass
class Kernel:
    name: str
    model: str
    launches: int
    bytes_each: float
    microseconds: float
    copy_microseconds: float

    @property
    def lost(self) -> float:
        return self.microseconds - self.copy_microseconds

    @property
    def slowdown(self) -> float:
        return self.microseconds / self.copy_microseconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["tuned"])
    parser.add_argument("--models", default="", metavar="REGEX", help="only those whose name matches")
    parser.add_argument("--inductor", action="store_true", help="also with Inductor")
    parser.add_argument("--processes", type=int, default=8, help="how many compile at once")
    parser.add_argument("--shown", type=int, default=25, help="how many kernels to list")
    parser.add_argument("--out", type=Path, help="add each profile to this file, as a line of JSON")
    return parser.parse_args()


@contextlib.contextmanager
def turn(lock: Path, mode: int) -> Iterator[None]:
    """Processes share the GPU while they compile, and each has it alone to be timed."""
    with lock.open("a") as file:
        fcntl.flock(file, mode)
        yield
        torch.cuda.synchronize()


def kernel_times(step: Callable[[], object]) -> dict[str, float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_STEPS):
            step()
        torch.cuda.synchronize()
    launches = [each for each in profile.events() if each.device_type == torch.autograd.DeviceType.CUDA]
    times: dict[str, list[float]] = {}
    idle_since = 0.0
    for launch in sorted(launches, key=lambda each: each.time_range.end):
        # A dependent launch starts early, and then waits for the kernel before it.
        own = launch.time_range.end - max(launch.time_range.start, idle_since)
        times.setdefault(launch.name, []).append(own)
        idle_since = launch.time_range.end
    return {name: in_median_step(each) for name, each in times.items()}


def in_median_step(times: list[float]) -> float:
    """Of one kernel's launches, in order. A step that was disturbed then does not count."""
    return float(numpy.median([sum(step) for step in numpy.array_split(times, PROFILED_STEPS)]))


def profile_model(lock: Path, profile: Profile) -> Profile:
    try:
        options = {"products": "library"} if profile.compiler == "surefuse" else None
        compile = functools.partial(torch.compile, backend=profile.compiler, dynamic=False, options=options)
        with turn(lock, fcntl.LOCK_SH):
            step = MODELS[profile.model](compile, "cuda")
            step()
            torch.cuda.empty_cache()
        with turn(lock, fcntl.LOCK_EX):
            step()
            profile.microseconds = kernel_times(step)
            torch.cuda.empty_cache()
        profile.traffic = [launch for region in surefuse.report().regions for launch in region.traffic]
    except Exception:
        print(f"FAILED {profile.model} with {profile.compiler}: {traceback.format_exc(limit=-3)}", flush=True)
    return profile


def time_copies() -> list[float]:
    def time_copy(size: int) -> float:
        sets = timing.sets_for("cuda", size)
        return timing.time_on_gpu({"copy": timing.copier("cuda", size, sets)}, sets)["copy"]

    return [time_copy(size) for size in COPIED_BYTES]


def kernels_of(profile: Profile, copies: list[float]) -> Iterator[Kernel]:
    def copy_time(size: int) -> float:
        return float(numpy.interp(size, COPIED_BYTES, copies)) * max(size / COPIED_BYTES[-1], 1)

    for name, launches in Counter(name for name, _ in profile.traffic).items():
        sizes = [size for each, size in profile.traffic if each == name]
        time = profile.microseconds.get(name, 0)
        yield Kernel(name, profile.model, launches, statistics.mean(sizes), time, sum(map(copy_time, sizes)))


def print_kernels(title: str, kernels: list[Kernel]) -> None:
    print(f"\n{title}\n\n| Kernel | Model | Launches | MB each | Time, us | Lost, us | Over a copy |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for each in kernels:
        figures = f"{each.bytes_each / 1e6:.1f} | {each.microseconds:.0f} | {each.lost:.0f}"
        print(f"| {each.name} | {each.model} | {each.launches} | {figures} | {each.slowdown:.2f} |")


def print_models(ours: list[Profile], theirs: dict[str, Profile], kernels: list[Kernel]) -> None:
    print("\n| Model | Copies, us | Fused kernels | Inductor's | Ratio | All kernels | Inductor's |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for each in ours:
        copies = sum(kernel.copy_microseconds for kernel in kernels if kernel.model == each.model)
        cells = [f"{copies:.0f}", f"{each.fused_microseconds:.0f}", "", ""]
        cells += [f"{sum(each.microseconds.values()):.0f}", ""]
        if peer := theirs.get(each.model):
            ratios.append(peer.fused_microseconds / each.fused_microseconds)
            cells[2:4] = f"{peer.fused_microseconds:.0f}", f"{ratios[-1]:.2f}"
            cells[5] = f"{sum(peer.microseconds.values()):.0f}"
        print(f"| {each.model} | {' | '.join(cells)} |")
    if ratios:
        print(
            f"\nInductor's fused kernels take {statistics.geometric_mean(ratios):.2f} times as long as ours."
        )


def main() -> int:
    options = parse_arguments()
    os.environ.update(PYTORCH_NVML_BASED_CUDA_CHECK="1", TORCHINDUCTOR_COMPILE_THREADS="1")
    names = [name for each in options.sets for name in SETS[each] if re.search(options.models, name)]
    compilers = ["inductor", "surefuse"] if options.inductor else ["surefuse"]
    wanted = [Profile(name, compiler) for compiler in compilers for name in names]

    profiles = []
    context = multiprocessing.get_context("fork")  # this process has the imports, and has not opened the GPU
    with tempfile.NamedTemporaryFile() as lock, context.Pool(options.processes, maxtasksperchild=1) as pool:
        for profile in pool.imap_unordered(functools.partial(profile_model, Path(lock.name)), wanted):
            profiles += [profile] if profile.microseconds else []
            if options.out:
                with options.out.open("a") as file:
                    print(json.dumps(asdict(profile)), file=file)

    ours = sorted((each for each in profiles if each.traffic), key=lambda each: names.index(each.model))
    copies = time_copies()
    kernels = [kernel for each in ours for kernel in kernels_of(each, copies)]
    print(hardware.describe("cuda"))
    print_kernels("Most time lost", sorted(kernels, key=lambda each: -each.lost)[: options.shown])
    large = sorted(
        (each for each in kernels if each.bytes_each > LARGE_BYTES), key=lambda each: -each.slowdown
    )
    print_kernels("Slowest of those that move over 10 MB", large[: options.shown])
    print_models(ours, {each.model: each for each in profiles if each.compiler == "inductor"}, kernels)
    return 0 if len(profiles) == len(wanted) else 1


if __name__ == "__main__":
    sys.exit(main())
