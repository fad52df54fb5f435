"""Lets each configuration of an autotuned kernel start from the same tensors, and compares their results."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass

import torch

# Of the largest result. It is far more than any order of a sum explains.
_TOLERANCE = 0.05


def flat_view(tensor: torch.Tensor) -> torch.Tensor:
    """All that lies between the first element and the last."""
    length = 1 + sum(
        (extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.detach().as_strided((length if tensor.numel() else 0,), (1,))


@dataclass
class _Entry:
    name: str
    memory: torch.Tensor
    before: torch.Tensor
    first_result: torch.Tensor | None = None


class Journal:
    """The tensors of one call, as they were before it and as its first configuration left them."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, int], _Entry] = {}

    def record(self, name: str, tensor: torch.Tensor) -> None:
        memory = flat_view(tensor)
        if (key := (memory.data_ptr(), memory.nbytes)) not in self._entries:
            self._entries[key] = _Entry(name, memory, memory.clone())

    def disagreements(self) -> Iterator[tuple[str, str]]:
        """Each tensor in which the latest configuration has left other values than the first, and how."""
        for entry in self._entries.values():
            if entry.first_result is None:
                entry.first_result = entry.memory.clone()
            elif difference := _difference(entry.before, entry.first_result, entry.memory):
                yield entry.name, difference

    def undo(self) -> None:
        for entry in self._entries.values():
            _restore(entry.memory, entry.before)

    def keep_first_results(self) -> None:
        for entry in self._entries.values():
            if entry.first_result is not None:
                _restore(entry.memory, entry.first_result)


def _changed(tensor: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
    bits = getattr(torch, f"int{8 * min(tensor.element_size(), 8)}")
    return tensor.view(bits) != before.view(bits)


def _restore(memory: torch.Tensor, values: torch.Tensor) -> None:
    """Writes as a kernel does, which autograd does not notice."""
    if _changed(memory, values).any():
        ctypes.memmove(memory.data_ptr(), values.data_ptr(), values.nbytes)


def _difference(before: torch.Tensor, first: torch.Tensor, second: torch.Tensor) -> str | None:
    """Integers and fp8 are left out, since one rounding may change them by much."""
    if not before.is_floating_point() or before.element_size() < 2 or not _changed(first, second).any():
        return None
    in_first, in_second = _changed(first, before), _changed(second, before)
    epsilon = max(torch.finfo(before.dtype).eps, 1e-5)
    first, second = first.double(), second.double()
    results = torch.cat([first[in_first], second[in_second]]).nan_to_num(0, 0, 0)
    differs = ~torch.isclose(first, second, 0, _TOLERANCE * results.abs().max().item(), equal_nan=True)
    if not differs.any():
        return None
    # A workspace of each program's partial results rightly depends on the block size.
    rewritten = (differs & in_first & in_second).sum()
    if in_first.sum() != in_second.sum() and rewritten > 0:
        return None
    has_same_total = (first[in_first].sum() - second[in_second].sum()).abs() <= 2 * epsilon * results.norm()
    if has_same_total and 2 * rewritten > in_first.sum():
        return None
    place = int(differs.nonzero()[0])
    values = f"{second[place]:.6g}, and not {first[place]:.6g}"
    return f"in {int(differs.sum())} elements; at offset {place} it has {values}"
