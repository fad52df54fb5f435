"""`with torch.cuda.stream(s)` inside a compiled function, which Dynamo leaves as a note on each node."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo import graph_bytecode_inputs

# A stream's place in Dynamo's table of objects, which is filled before each call. None is the caller's.
Index = int | None

_METHODS = ("wait_stream", "wait_event", "record_event", "synchronize")
# The events that `record_event` makes have no place in that table, and get negative ones here.
_events: dict[int, Any] = {}
_new_keys = itertools.count(-1, -1)


def stream_of(node: fx.Node) -> Index:
    index: Index = node.meta.get("custom", {}).get("stream")
    return index


def are_used(graph: fx.Graph) -> bool:
    return any(stream_of(node) is not None for node in graph.nodes)


def keep_waits(module: fx.GraphModule) -> None:
    """PyTorch 2.11 traces `s.wait_stream(t)` and its like as methods, which AOTAutograd would lose."""
    graph = module.graph
    lookup = graph_bytecode_inputs.get_external_object_by_index
    keys = {node: node.args[0] for node in graph.find_nodes(op="call_function", target=lookup)}
    calls = []
    for node in graph.nodes:
        operands = [*node.args, *node.kwargs.values()]
        if node.op == "call_method" and node.target in _METHODS and all(each in keys for each in operands):
            keys[node] = next(_new_keys)
            with graph.inserting_before(node):
                graph.call_function(_CALL, (node.target, [keys[each] for each in operands], keys[node]))
            calls.append(node)
    for node in reversed(calls):
        if not node.users:
            graph.erase_node(node)
    if calls:
        module.recompile()


@torch.library.custom_op("surefuse::call_stream_method", mutates_args=())  # type: ignore[untyped-decorator]
def _call_method(name: str, operands: list[int], result: int) -> None:
    owner, *arguments = (
        _events[key] if key < 0 else graph_bytecode_inputs.get_external_object_by_index(key)
        for key in operands
    )
    if event := getattr(owner, name)(*arguments):
        _events[result] = event


_call_method.register_fake(lambda name, operands, result: None)
_CALL = fx.has_side_effect(torch.ops.surefuse.call_stream_method.default)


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
