"""Runs Triton's launches in the simulator on the caller's tensors, and gathers the findings."""

import ctypes
import functools
import gc
import json
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from surefuse import _native
from surefuse._check_result import CheckResult
from surefuse._triton.driver import Argument, Launch, TensorMap
from surefuse._triton.tuning import Journal, flat_view
from surefuse._triton.unwritten import UnwrittenTensors

_FLOATS = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}
_SCRATCH_ALIGNMENT = 256
_ADDRESSES = range(2**22, 2**48)
_LONGEST_TABLE_OF_ADDRESSES = 2**16

_load = functools.lru_cache(maxsize=64)(_native.PtxKernel)


class Simulation:
    def __init__(self, target: str, allow: list[str]) -> None:
        self.result = CheckResult(True, [], "")
        self.unwritten = UnwrittenTensors()
        self._target = target
        self._allow = allow
        self._launches = 0
        self._latest = ""
        self._sections: list[str] = []
        self._seen: set[tuple[Any, ...]] = set()
        self._journal: Journal | None = None
        self._write_report()

    def launch(self, launch: Launch) -> None:
        kernel = _load(f"{launch.name}.ptx", launch.ptx)
        arguments = list(launch.arguments)
        if launch.scratch_bytes:
            arguments.append(
                Argument("scratch", "*", _aligned_zeros(launch.scratch_bytes * math.prod(launch.grid)))
            )
        arguments += [Argument("", "i64", 0)] * (
            kernel.parameter_count - len(arguments)
        )  # Triton's profiler's
        tensors = [
            (each.name, _tensor_of(launch, each))
            for each in arguments
            if each.type[0] == "*" or each.type == "map"
        ]
        tensors += _pointed_to(arguments, tensors)
        if self._journal is not None:
            for name, tensor in tensors:
                self._journal.record(name, tensor)

        regions = [
            (name, t.data_ptr(), t.element_size(), t.shape, t.stride(), self.unwritten.may_hold_marks(t))
            for name, t in tensors
        ]
        extents = launch.grid, launch.threads, launch.cluster, launch.shared_bytes
        text, details = kernel.launch(
            self._target, *extents, list(map(_bytes_of, arguments)), regions, self._allow
        )
        report = json.loads(details)
        print(report["printed"], end="")
        self._launches += 1
        self._latest = launch.name
        heading = f"{launch.name} on a grid of {launch.grid}, in blocks of {launch.threads} threads"
        self._add(heading, text, report["findings"], launch.configuration)
        self.result.passed &= report["passed"]
        self._write_report()

    def each_configuration(self, labels: Sequence[str]) -> Iterator[str]:
        if len(labels) == 1:
            yield labels[0]
            return
        journal = self._journal = Journal()
        first = None
        try:
            for label in labels:
                journal.undo()
                launches = self._launches
                yield label
                if self._launches > launches:
                    first = first or label
                    for name, difference in journal.disagreements():
                        self._add_disagreement(label, first, name, difference)
            journal.keep_first_results()
        finally:
            self._journal = None

    def note(self, text: str) -> None:
        if (line := f"note: {text}\n") not in self._sections:
            self._sections.append(line)
            self._write_report()

    def _add_disagreement(self, label: str, first: str, name: str, difference: str) -> None:
        allowed = "wrong-result" in self._allow
        message = f"{name} differs from what the configuration {first} gives {difference}"
        finding = {"kind": "wrong-result", "message": message, "allowed": allowed, "argument": name}
        self._add(self._latest, f"  wrong-result{' (allowed)' * allowed}: {message}\n", [finding], label)
        self.result.passed &= allowed
        self._write_report()

    def _add(self, heading: str, text: str, findings: list[dict[str, Any]], configuration: str) -> None:
        """A launch in a loop is told once."""

        def key_of(finding: dict[str, Any]) -> tuple[Any, ...]:
            place = (finding.get(key) for key in ("kind", "argument", "file", "line", "ptx_line", "allowed"))
            return self._latest, configuration, *place

        if fresh := [each for each in findings if key_of(each) not in self._seen]:
            self._seen.update(map(key_of, fresh))
            origin = {"kernel": self._latest, "configuration": configuration or None}
            self.result.findings += [each | origin for each in fresh]
            self._sections.append(f"{heading}{f', with {configuration}' if configuration else ''}\n{text}")

    def _write_report(self) -> None:
        launches = f"{self._launches} launch{'' if self._launches == 1 else 'es'}"
        verdict = f"{launches} on {self._target}: {'passed' if self.result else 'FAILED'}\n"
        self.result.text = "\n".join([*self._sections, verdict])


def _aligned_zeros(size: int) -> torch.Tensor:
    memory = torch.zeros(size + _SCRATCH_ALIGNMENT, dtype=torch.uint8, device="cpu")
    return memory[-memory.data_ptr() % _SCRATCH_ALIGNMENT :][:size]


def _tensor_of(launch: Launch, argument: Argument) -> torch.Tensor:
    tensor = argument.value.tensor if argument.type == "map" else argument.value
    if not isinstance(tensor, torch.Tensor):
        tensor = getattr(tensor, "base", tensor)  # as `triton.reinterpret` wraps it
    if not isinstance(tensor, torch.Tensor) or not tensor.is_cpu:
        found = f"on {tensor.device}" if isinstance(tensor, torch.Tensor) else f"a {type(tensor).__name__}"
        raise _native.Error(
            f"the simulator takes tensors on the CPU, but '{argument.name}' of {launch.name} is {found}"
        )
    if tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0:
        raise _native.Error(f"'{argument.name}' of {launch.name} has no storage")
    return tensor


def _pointed_to(
    arguments: Sequence[Argument], tensors: Sequence[tuple[str, torch.Tensor]]
) -> list[tuple[str, torch.Tensor]]:
    """The tensors whose `data_ptr()` the kernel gets as a number, or in a table as a grouped product does."""
    names = {each.value: each.name for each in arguments if each.type in ("i64", "u64") and each.name}
    for name, table in tensors:
        if table.dtype in (torch.int64, torch.uint64) and table.numel() <= _LONGEST_TABLE_OF_ADDRESSES:
            values = table.flatten().tolist()
            if all(value == 0 or value in _ADDRESSES for value in values):
                names.update((value, f"*{name}[{index}]") for index, value in enumerate(values))
    if not any(int(value) in _ADDRESSES for value in names):
        return []
    found: dict[int, torch.Tensor] = {}
    for each in gc.get_objects():
        if type(each) in (torch.Tensor, torch.nn.Parameter) and each.is_cpu and torch._C._has_storage(each):
            address = 0 if torch._is_functional_tensor(each) else each.data_ptr()
            if (
                address
                and address in names
                and each.numel() > (found[address].numel() if address in found else 0)
            ):
                found[address] = each
    return [(names[address], flat_view(tensor)) for address, tensor in found.items()]


def _bytes_of(argument: Argument) -> bytes:
    value = argument.value
    if isinstance(value, TensorMap):
        strides = [stride * value.element_bytes for stride in value.strides[-2::-1]]
        axes = value.shape[::-1], strides, value.box[::-1]
        return _native.encode_tensor_map(
            value.tensor.data_ptr(), value.element, *axes, value.swizzle, value.fills_nan
        )
    if argument.type in _FLOATS:
        number = torch.tensor(float(value), dtype=_FLOATS[argument.type], device="cpu")
        return ctypes.string_at(number.data_ptr(), number.nbytes)
    word = value.data_ptr() if argument.type.startswith("*") else operator.index(value)
    return int(word % 2**64).to_bytes(8, "little")
