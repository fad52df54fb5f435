"""Decides which matrix products are ours, and which stay with a vendor's library."""

import re
from dataclasses import dataclass

import torch
from torch import fx

from surefuse._torch import effects, sizes
from surefuse._torch.rules import Kind, rule_for

CHOICES = ("auto", "surefuse", "library")

_LIBRARY_OPERATORS = re.compile(
    r"(add|addb|b|baddb|_int_|_scaled_|_grouped_|_scaled_grouped_)?mm(_v2)?|(add)?mv|v?dot|_addmm_activation"
    r"|_trilinear|.*conv(olution|_|\dd).*|.*attention.*"
)
_TILED_DTYPES = (torch.bfloat16, torch.float16, torch.float32)
_VECTOR_BYTES = 16


@dataclass(frozen=True)
class Policy:
    choice: str
    is_portable: bool
    is_backward: bool

    def leaves(self, node: fx.Node) -> str | None:
        """Why the node stays with a library, if it does."""
        if not is_library_operator(node):
            return None
        rule = rule_for(node.target)
        if rule is None or rule.kind is not Kind.PRODUCT:
            return "a library has it"
        if self.choice != "auto":
            return None if self.choice == "surefuse" else 'products is "library"'
        left, right = (each.meta["val"] for each in _factors(node))
        if not _has_native_instruction(left.device):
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


def is_library_operator(node: fx.Node) -> bool:
    return bool(_LIBRARY_OPERATORS.fullmatch(effects.name_of(node).split(".")[1]))


def _factors(node: fx.Node) -> list[fx.Node]:
    return [each for each in node.args if isinstance(each, fx.Node)][-2:]


def _has_native_instruction(device: torch.device) -> bool:
    """Blackwell's datacenter GPUs have tensor cores of another kind."""
    if device.type != "cuda" or torch.version.hip:
        return False
    return torch.cuda.get_device_capability(device)[0] in (8, 9, 12)


def _is_aligned(matrix: torch.Tensor) -> bool:
    """cuBLAS takes a much slower kernel otherwise."""
    strides = (each if isinstance(each, int) else sizes.traced_number(each) for each in matrix.stride()[-2:])
    return all(stride == 1 or stride * matrix.itemsize % _VECTOR_BYTES == 0 for stride in strides)
