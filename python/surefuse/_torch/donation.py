"""The saved tensors that a backward pass may overwrite.

The gradient of a language model's logits is its largest tensor, and is made when memory is at its peak.
"""

from collections import Counter

from torch import fx
from torch._guards import TracingContext

from surefuse._torch import aliasing


def donated_inputs(backward: fx.Graph) -> set[fx.Node]:
    """Those that AOTAutograd gives away, and that share no memory."""
    context = TracingContext.try_get()
    positions = context.fw_metadata.bw_donated_idxs if context and context.fw_metadata else None
    inputs = backward.find_nodes(op="placeholder")
    storages = [aliasing.storage_of(node.meta.get("val")) for node in inputs]
    sharers = Counter(storages)
    return {inputs[each] for each in positions or () if storages[each] and sharers[storages[each]] == 1}
