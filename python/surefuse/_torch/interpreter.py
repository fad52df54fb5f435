"""Runs a region's operators in PyTorch, for the calls that no program could be built for."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from surefuse import _dtypes
from surefuse._torch import sizes
from surefuse._torch.boundaries import Output, Region
from surefuse._torch.layouts import Layouts

aten = torch.ops.aten

# An argument's strides may not be those of the trace.
_SUBSTITUTES = {aten.view.default: aten.reshape.default, aten._unsafe_view.default: aten.reshape.default}


def constants_of(region: Region, arguments: Sequence[fx.Node]) -> dict[fx.Node, Any]:
    """The nodes that give the region's operators a number which never changes."""
    operations = region.operations
    given = {*arguments, *operations, *(node for step in region.steps for node in step.results)}
    others = {each for node in operations for each in node.all_input_nodes} - given
    values = {node: node.meta["val"] for node in others}
    return {
        node: int(sizes.expression_of(value)) if isinstance(value, torch.SymInt) else value
        for node, value in values.items()
    }


class Run:
    """Stands in for the binding's `GraphRun`."""

    def __init__(self, region: Region, known: dict[fx.Node, Any], memory: Layouts) -> None:
        self._region = region
        self._values = known
        self._memory = memory
        self._gap = 0
        for node, slot in region.arguments.items():
            if slot.device != region.span.device:
                dtype = getattr(torch, _dtypes.LONG_NAMES[slot.dtype])
                known[node] = torch.tensor(known[node], dtype=dtype, device="cpu")
        self._last_users = {each: node for node in region.operations for each in node.all_input_nodes}
        for output in region.outputs:
            self._last_users.pop(output.node, None)

    def advance(self, *results: Any) -> Any:
        region, values = self._region, self._values
        if self._gap:
            values.update(zip(region.steps[self._gap - 1].results, results, strict=True))
        for node in region.gaps[self._gap]:
            arguments, keywords = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = _SUBSTITUTES.get(node.target, node.target)(*arguments, **keywords)
            for operand in node.all_input_nodes:
                if self._last_users.get(operand) is node:
                    del values[operand]
        outputs = tuple(self._deliver(output) for output in region.outputs if output.gap == self._gap)
        self._gap += 1
        return outputs[0] if len(outputs) == 1 else outputs

    def _deliver(self, output: Output) -> Any:
        if output.overwrites:
            return self._values[output.node]
        layout = self._memory.view(output.slot)
        allocate, _ = self._memory.memory_for(output.view_operation.result)
        tensor = allocate()
        torch.as_strided(tensor, layout.shape, layout.strides).copy_(self._values[output.node])
        return tensor
