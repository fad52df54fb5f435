"""Checks indices inside the kernel that uses them, where an assertion would cut the graph."""

import torch
from torch import Tensor


def checked(indices: Tensor, count: int) -> Tensor:
    """The indices again, from a lookup that takes only those below `count`."""
    return torch.arange(count, device=indices.device).index_select(0, indices.flatten()).view(indices.shape)
