"""Each run draws a seed for every random operation from PyTorch's generator, on the device.

So `torch.manual_seed` works, and each replay of a CUDA graph gets new numbers.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from surefuse._torch import operations, streams
from surefuse._torch.regions import Operations

aten = torch.ops.aten


def add_seeds(graph: fx.Graph, ours: Operations) -> None:
    random = defaultdict(list)
    for node, operation in ours.items():
        if operation.seed:
            random[operation.device, streams.stream_of(node)].append(node)
    start = next(node for node in graph.nodes if node.op != "placeholder")
    for (device, stream), users in random.items():
        fake_mode = tree_leaves(users[0].meta["val"])[0].fake_mode
        with graph.inserting_before(start if stream is None else users[0]), fake_mode:
            seeds = _call(users[0], aten.randint.low, -(2**63), 2**63 - 1, [len(users)], device=device)
            parts = [_call(user, aten.select.int, seeds, 0, position) for position, user in enumerate(users)]
        for user, seed in zip(users, parts, strict=True):
            ours[seed] = operations.describe(seed)
            ours[user].operands[seed] = ours[user].seed


def _call(user: fx.Node, target: Any, *arguments: Any, **keywords: Any) -> fx.Node:
    node = user.graph.call_function(target, arguments, keywords)
    node.meta["val"] = target(*fx.map_arg(arguments, lambda each: each.meta["val"]), **keywords)
    node.meta["custom"] = user.meta.get("custom", {})
    return node
