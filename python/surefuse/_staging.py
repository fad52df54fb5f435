"""Copies that stand in for the torch tensors which a kernel cannot address. The binding asks for them.

Such a tensor is misaligned, negated by a flag, all zeros with no memory, or written through elements that
share memory. This module imports PyTorch, so it is imported only once a torch tensor is met.
"""

import torch

from surefuse import _interception

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def stage(tensor: torch.Tensor) -> torch.Tensor:
    """A dense copy. Raises a `TypeError` for a tensor that has no elements to copy."""
    _interception.check_holds_elements(tensor)
    return torch.empty_like(tensor.data).copy_(tensor.data)


def write_back(tensor: torch.Tensor, copy: torch.Tensor) -> None:
    """As a kernel's store, this is hidden from autograd."""
    tensor = tensor.data
    if torch._debug_has_internal_overlap(tensor) == 0:
        tensor.copy_(copy)
        return
    # An element that was left alone must not undo the update of another that shares its memory.
    bits = _INTEGERS[tensor.element_size()]
    changed = copy.view(bits) != stage(tensor).view(bits)
    span = 1 + sum((extent - 1) * step for extent, step in zip(tensor.shape, tensor.stride(), strict=True))
    offsets = torch.arange(span, device=tensor.device).as_strided(tensor.shape, tensor.stride())
    memory = tensor.as_strided([span], [1])
    # Those go to a spare slot: a mask would wait for the GPU, which the capture of a CUDA graph forbids.
    updated = torch.cat([stage(memory), memory.new_empty(1)])
    updated.view(bits)[torch.where(changed, offsets, span)] = copy.view(bits)
    memory.copy_(updated[:span])
