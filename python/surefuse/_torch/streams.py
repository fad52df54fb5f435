"""`with torch.cuda.stream(s)` inside a compiled function, which Dynamo leaves as a note on each node."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo import graph_bytecode_inputs

# A stream's place in Dynamo's table of objects, which is filled before each call. None is the caller's.
Index = int | None


def stream_of(node: fx.Node) -> Index:
    index: Index = node.meta.get("custom", {}).get("stream")
    return index


def are_used(graph: fx.Graph) -> bool:
    return any(stream_of(node) is not None for node in graph.nodes)


class Switch:
    """Sets the current stream for each step of one run of a graph, and puts back the caller's at the end."""

    def __enter__(self) -> "Switch":
        self._home = self._current = torch.accelerator.current_stream()
        self._outer = {self._home.device: self._home}  # for each device, the stream that was current
        self._used = [self._home]
        self._to_join: list[torch.Stream] = []
        return self

    def to(self, index: Index, operands: Sequence[Any], in_order: bool) -> None:
        """A step that is `in_order` waits for all earlier ones, and the caller's stream waits for it."""
        stream = self._find(index)
        if stream not in self._used:
            self._used.append(stream)
            self._outer.setdefault(stream.device, torch.accelerator.current_stream(stream.device))
        if stream != self._current:
            torch.accelerator.set_stream(stream)
            self._current = stream
        if in_order:
            _wait(stream, self._used)
            self._to_join += [] if stream in self._to_join else [stream]
        # A tensor is freed after its last use, where in eager a variable might have kept it until a join.
        for operand in operands:
            if isinstance(operand, torch.Tensor) and operand.device == stream.device:
                operand.record_stream(stream)

    def __exit__(self, *exception: object) -> None:
        for stream in reversed(self._outer.values()):
            torch.accelerator.set_stream(stream)
        _wait(self._home, self._to_join)

    def _find(self, index: Index) -> torch.Stream:
        """In PyTorch 2.11, another compiled function may have refilled the table by the backward pass."""
        try:
            found = None if index is None else graph_bytecode_inputs.get_external_object_by_index(index)
        except AssertionError:
            found = None
        is_stream = isinstance(found, torch.Stream) and found.device.type == self._home.device.type
        return found if is_stream else self._home


def _wait(stream: torch.Stream, others: list[torch.Stream]) -> None:
    for other in others:
        if other != stream:
            stream.wait_stream(other)
