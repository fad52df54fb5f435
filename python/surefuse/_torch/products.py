"""Decides which matrix products and which attention are ours, and which stay with a vendor's library."""

import re
from dataclasses import dataclass

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_or_false

from surefuse import _devices, _dtypes, _native
from surefuse._torch import effects, layouts, sizes
from surefuse._torch.operations import VECTOR_BYTES
from surefuse._torch.rules import Kind, rule_for

CHOICES = ("auto", "surefuse", "library")

_LIBRARY_OPERATORS = re.compile(
    r"(add|addb|b|baddb|_int_|_scaled_)?mm(_v2)?|.*grouped_mm.*|(add)?mv|v?dot|_addmm_activation"
    r"|_trilinear|.*conv(olution|_|\dd).*|.*attention.*"
)
_GROUPED = torch.ops.aten._grouped_mm.default
# Blackwell's datacenter GPUs have tensor cores of another kind.
_WITH_NATIVE_INSTRUCTION = (8, 9, 12)


@dataclass(frozen=True)
class Policy:
    choice: str
    numerics: _devices.Numerics
    is_backward: bool

    def leaves(self, node: fx.Node) -> str | None:
        """Why the node stays with a library, if it does."""
        if not is_library_operator(node):
            return None
        rule = rule_for(node.target)
        if rule is None or rule.kind is not Kind.PRODUCT:
            return "a library has it"
        if node.target.namespace == "surefuse":
            return None
        left, right = (each.meta["val"] for each in _factors(node))
        if node.target is _GROUPED and right.ndim == 2:
            return "a library has groups of columns or of terms"
        if reason := self.leaves_products_of(left):
            return reason
        # On the CPU, a library's order follows the number of threads.
        is_gradient = self.choice == "auto" and self.is_backward and left.is_cuda
        if is_gradient and all(map(_is_aligned, (left, right, node.meta["val"]))):
            return "a library is as fast for this gradient"
        return None

    def leaves_products_of(self, left: torch.Tensor) -> str | None:
        """Why those of its device and dtype all stay with a library, if they do."""
        if self.choice != "auto":
            return None if self.choice == "surefuse" else 'products is "library"'
        device, dtype = _with_tiles(left.device), _dtypes.name_of(left.dtype)
        if device is None:
            return f"a library is faster on {left.device}"
        if not (dtype and device.has_tiled_products(dtype, self.numerics.portable, self.numerics.fma)):
            return f"a library is faster for {left.dtype} with these options for math"
        return None

    def takes_attention(self, query: torch.Tensor, value: torch.Tensor, is_trained: bool) -> bool:
        """By default only where it has a kernel of tiles: its composition stores every score."""
        if self.choice != "auto":
            return self.choice == "surefuse" and query.device.type in ("cpu", "cuda")
        device, dtype = _with_tiles(query.device), _dtypes.name_of(query.dtype)
        if device is None or dtype is None:
            return False
        if self.numerics.portable:  # only the composition has the same bits on every device
            return device.has_tiled_products(dtype, True, self.numerics.fma)
        largest = device.largest_tiled_head(dtype, is_trained, self.numerics.portable, self.numerics.fma)
        return largest > 0 and all(guard_or_false(each.shape[-1] <= largest) for each in (query, value))


def is_library_operator(node: fx.Node) -> bool:
    return bool(_LIBRARY_OPERATORS.fullmatch(effects.name_of(node).split(".")[1]))


def _factors(node: fx.Node) -> list[fx.Node]:
    operands = [each for each in node.args if isinstance(each, fx.Node)]
    return operands[:2] if node.target is _GROUPED else operands[-2:]


def _with_tiles(device: torch.device) -> _native.Device | None:
    """The device, if our kernels use its own instruction."""
    is_nvidia = device.type == "cuda" and not torch.version.hip
    is_native = is_nvidia and torch.cuda.get_device_capability(device)[0] in _WITH_NATIVE_INSTRUCTION
    if not is_native and device.type != "cpu":
        return None
    return _devices.open_device(_devices.name_of(layouts.place_of(device)))


def _is_aligned(matrix: torch.Tensor) -> bool:
    """cuBLAS takes a much slower kernel otherwise."""
    strides = map(sizes.traced_number, matrix.stride()[-2:])
    return all(stride == 1 or stride * matrix.itemsize % VECTOR_BYTES == 0 for stride in strides)
