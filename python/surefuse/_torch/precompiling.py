"""Compiles ahead of the first call: for the traced sizes always, and for their ranges on request."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from surefuse._torch.compiled_region import CompiledRegion
from surefuse._torch.size_ranges import SizeRanges
from surefuse._torch.sizes import Values

_CALLS_AT_ONCE = 256  # enough for all cores, and few enough to keep their plans in memory


def start_traced_call(regions: Sequence[CompiledRegion]) -> None:
    """Starts on the kernels of all regions of a graph at once."""
    jobs: list[Callable[[], None]] = []

    def work() -> None:
        # A failure stays in its future. At the interpreter's exit the pool refuses new jobs.
        with contextlib.suppress(RuntimeError), ThreadPoolExecutor() as pool:
            for job in jobs:
                pool.submit(job)
        jobs.clear()

    thread = threading.Thread(target=work, name="surefuse compiler")
    jobs += filter(None, [region.speculate(thread) for region in regions])
    thread.start()


def plan_ranges(region: CompiledRegion, ranges: SizeRanges) -> None:
    if not ranges.ranges:
        return
    if not region.traced_values.keys() >= set(region.symbols):
        warnings.warn(
            f"Surefuse cannot precompile {region.record.name}: a size depends on data", stacklevel=1
        )
        return
    calls = ranges.combinations(region.symbols, region.traced_values)
    needed = plan_calls(region, calls)
    # The plans of a long range are not kept, so the next process needs only its kernels.
    region.precompiled = calls if len(calls) <= _CALLS_AT_ONCE else needed


def plan_calls(region: CompiledRegion, calls: Sequence[Values]) -> list[Values]:
    """Gives those that needed a new kernel, or all of them after a failure."""
    needed = []
    pool = ThreadPoolExecutor()
    try:
        for first in range(0, len(calls), _CALLS_AT_ONCE):
            started = []
            for values in calls[first : first + _CALLS_AT_ONCE]:
                arguments, planner = region.imagine_call(values)
                started.append((values, arguments, pool.submit(planner)))
            for values, arguments, plan in started:
                known = len(region.record.kernels)
                region.add_plan(arguments, plan.result())
                if len(region.record.kernels) > known:
                    needed.append(values)
    except Exception as error:  # a call with those sizes meets it again, and falls back or raises
        warnings.warn(f"Surefuse stops precompiling {region.record.name}: {error}", stacklevel=1)
        return list(calls)
    finally:
        pool.shutdown(cancel_futures=True)
    return needed
