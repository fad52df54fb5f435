"""Measures one case. Many processes do so at once: they compile in parallel, and take turns on the GPU."""

import contextlib
import fcntl
import functools
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

import contenders
import timing
from cases import Case, bytes_of
from results import OURS, Result


class Measurer:
    def __init__(self, device: str, names: list[str], lock: Path) -> None:
        self._device = device
        self._names = names
        self._lock = lock.open("a")
        self._depth = 0
        if device == "cuda" and {"inductor", "tuned"} & set(names):
            self._give_autotuner_turns()
        # The first compile of a process also loads the compilers.
        x = torch.ones(8, device=device)
        for name in {"surefuse", "inductor"} & set(names):
            contenders.compile_for(name, lambda x: x + 1)(x)

    def warm_caches(self, case: Case) -> None:
        torch.compiler.reset()
        for name in set(self._names) - set(OURS):
            case.run(contenders.compile_for(name, case.function), case.make_inputs(self._device))

    def compile_alone(self, case: Case) -> Result:
        result = Result(case.name)
        torch.compiler.reset()
        self._compile("surefuse", case, case.make_inputs(self._device), result)
        return result

    def measure(self, case: Case) -> Result:
        result = Result(case.name)
        torch.compiler.reset()
        torch.manual_seed(0)
        with self._turn():
            inputs = case.make_inputs(self._device)
        compiled = {}
        for name in self._names:
            try:
                compiled[name] = self._compile(name, case, inputs, result)
            except Exception:
                result.errors[name] = traceback.format_exc(limit=-4)
        with self._turn():
            self._check_and_time(case, compiled, inputs, result)
            if self._device == "cuda":
                torch.cuda.empty_cache()
        return result

    def _compile(self, name: str, case: Case, inputs: list[torch.Tensor], result: Result) -> Any:
        function = contenders.compile_for(name, case.function)
        if name in contenders.OPTIONS:  # the others compile nothing, and could only disturb whoever is timed
            start, before = time.perf_counter(), contenders.surefuse_compile_seconds()
            case.run(function, inputs)
            result.first_call_seconds[name] = time.perf_counter() - start
            if name in OURS:
                result.compile_seconds[name] = contenders.surefuse_compile_seconds() - before
        return function

    def _check_and_time(
        self, case: Case, compiled: dict[str, Any], inputs: list[Any], result: Result
    ) -> None:
        expected = case.expected(inputs)
        for name, function in compiled.items():
            if problem := contenders.mismatch(case.run(function, inputs), expected):
                result.errors[name] = problem
        result.bytes_moved = bytes_of(inputs) + bytes_of(expected)
        del expected

        count = timing.sets_for(self._device, result.bytes_moved)
        sets = [inputs, *([tensor.clone() for tensor in inputs] for _ in range(count - 1))]
        calls = {"copy": timing.copier(self._device, result.bytes_moved, count)}
        calls |= {
            name: functools.partial(_call_on, case, function, sets) for name, function in compiled.items()
        }
        is_gpu = self._device == "cuda"
        result.microseconds = timing.time_on_gpu(calls, count) if is_gpu else timing.time_on_cpu(calls)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """The lock is a file's, which the system takes back from a process that dies."""
        if self._depth == 0:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._depth += 1
        try:
            yield
            if self._device == "cuda":
                torch.cuda.synchronize()
        finally:
            self._depth -= 1
            if self._depth == 0:
                fcntl.flock(self._lock, fcntl.LOCK_UN)

    def _give_autotuner_turns(self) -> None:
        """On a shared GPU it would misjudge its candidates, and Inductor would look slower than it is."""
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        bench = CachingAutotuner.bench

        def bench_alone(*arguments: Any, **keywords: Any) -> Any:
            with self._turn():
                return bench(*arguments, **keywords)

        CachingAutotuner.bench = bench_alone


def _call_on(case: Case, function: Any, sets: list[list[torch.Tensor]], position: int) -> object:
    return case.run(function, sets[position])
