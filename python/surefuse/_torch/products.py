"""Decides which matrix products and which attention are ours, and which stay with a vendor's library."""

import re
from dataclasses import dataclass

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_or_false

from surefuse._torch import effects, sizes
from surefuse._torch.rules import Kind, rule_for

CHOICES = ("auto", "surefuse", "library")

_LIBRARY_OPERATORS = re.compile(
    r"(add|addb|b|baddb|_int_|_scaled_|_grouped_|_scaled_grouped_)?mm(_v2)?|(add)?mv|v?dot|_addmm_activation"
    r"|_trilinear|.*conv(olution|_|\dd).*|.*attention.*"
)
_TILED_DTYPES = (torch.bfloat16, torch.float16, torch.float32)
_VECTOR_BYTES = 16
_LARGEST_HEAD, _LARGEST_TRAINED_HEAD = 256, 128
_HOPPER = 9
# Blackwell's datacenter GPUs have tensor cores of another kind.
_WITH_NATIVE_INSTRUCTION = (8, _HOPPER, 12)


@dataclass(frozen=True)
class Policy:
    choice: str
    is_portable: bool
    is_backward: bool

    def leaves(self, node: fx.Node) -> str | None:
        """Why the node stays with a library, if it does."""
        if not is_library_operator(node) or node.target.namespace == "surefuse":
            return None
        rule = rule_for(node.target)
        if rule is None or rule.kind is not Kind.PRODUCT:
            return "a library has it"
        if self.choice != "auto":
            return None if self.choice == "surefuse" else 'products is "library"'
        left, right = (each.meta["val"] for each in _factors(node))
        if _architecture(left.device) not in _WITH_NATIVE_INSTRUCTION:
            return f"a library is faster on {left.device}"
        if self.is_portable or left.dtype not in _TILED_DTYPES:
            return (
                "a library is faster with portable math"
                if self.is_portable
                else f"a library has {left.dtype}"
            )
        if self.is_backward and _is_aligned(left) and _is_aligned(right) and _is_aligned(node.meta["val"]):
            return "a library is as fast for this gradient"
        return None

    def takes_attention(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> bool:
        """By default only where it has a kernel of tiles: its composition stores every score."""
        if self.choice != "auto":
            return self.choice == "surefuse" and query.device.type in ("cpu", "cuda")
        is_trained = torch.is_grad_enabled() and any(each.requires_grad for each in (query, key, value))
        largest = _LARGEST_TRAINED_HEAD if is_trained else _LARGEST_HEAD
        fits = query.itemsize == 2 and all(
            guard_or_false(each.shape[-1] <= largest) for each in (query, value)
        )
        return fits and not self.is_portable and _architecture(query.device) == _HOPPER


def is_library_operator(node: fx.Node) -> bool:
    return bool(_LIBRARY_OPERATORS.fullmatch(effects.name_of(node).split(".")[1]))


def _factors(node: fx.Node) -> list[fx.Node]:
    return [each for each in node.args if isinstance(each, fx.Node)][-2:]


def _architecture(device: torch.device) -> int | None:
    """The major number of an NVIDIA GPU's compute capability."""
    is_nvidia = device.type == "cuda" and not torch.version.hip
    return torch.cuda.get_device_capability(device)[0] if is_nvidia else None


def _is_aligned(matrix: torch.Tensor) -> bool:
    """cuBLAS takes a much slower kernel otherwise."""
    strides = (each if isinstance(each, int) else sizes.traced_number(each) for each in matrix.stride()[-2:])
    return all(stride == 1 or stride * matrix.itemsize % _VECTOR_BYTES == 0 for stride in strides)
