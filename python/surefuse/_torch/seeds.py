"""Each run draws a seed for every random operation from PyTorch's generator, on the device.

So `torch.manual_seed` works, and each replay of a CUDA graph gets new numbers.
"""

from collections import defaultdict

import torch
from torch import fx

from surefuse._torch import nodes, operations, streams
from surefuse._torch.regions import Operations

aten = torch.ops.aten


def add_seeds(graph: fx.Graph, ours: Operations) -> None:
    random = defaultdict(list)
    for node, operation in ours.items():
        if operation.seed:
            random[operation.device, streams.stream_of(node)].append(node)
    start = next(node for node in graph.nodes if node.op != "placeholder")
    for (device, stream), users in random.items():
        seeds = nodes.add_before(users[0], aten.randint.low, -(2**63), 2**63 - 1, [len(users)], device=device)
        if stream is None:
            start.prepend(seeds)
        parts = [nodes.add_before(user, aten.select.int, seeds, 0, i) for i, user in enumerate(users)]
        for user, seed in zip(users, parts, strict=True):
            ours[seed] = operations.describe(seed)
            ours[user].operands[seed] = ours[user].seed
