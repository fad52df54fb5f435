"""The saved tensors that a backward pass may overwrite.

The gradient of a language model's logits is its largest tensor, and is made when memory is at its peak.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext

from surefuse._torch import aliasing


def take_donated_inputs(backward: fx.Graph) -> set[fx.Node]:
    """Those that AOTAutograd gives away, and that share no memory.

    AOTAutograd forgets them, or it would refuse `retain_graph=True` even on the first run of a loaded graph.
    """
    context = TracingContext.try_get()
    metadata = context and context.fw_metadata
    if not metadata or not metadata.bw_donated_idxs:
        return set()
    # AOTAutograd's positions overlook the tokens that order effects, and may then name the user's tensors.
    positions = [] if metadata.tokens else list(metadata.bw_donated_idxs)
    metadata.bw_donated_idxs.clear()
    inputs = backward.find_nodes(op="placeholder")
    storages = [aliasing.storage_of(node.meta.get("val")) for node in inputs]
    sharers = Counter(storages)
    return {inputs[each] for each in positions if storages[each] and sharers[storages[each]] == 1}


def sparing_retained(
    backward: Callable[[list[Any]], Any], donated: Sequence[int], arguments: list[Any]
) -> Any:
    """If autograd keeps its saved tensors for another pass, this one overwrites copies."""
    if torch._C._autograd._get_current_graph_task_keep_graph():
        for position in donated:
            arguments[position] = arguments[position].clone()
    return backward(arguments)
