"""Matrix products, alone and with what surrounds them in a model. A shape is M, N, K and any groups."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from cases import Program


def linear(x: Tensor, weight: Tensor) -> Tensor:
    return functional.linear(x, weight)


def input_gradient(grad: Tensor, weight: Tensor) -> Tensor:
    return grad @ weight


def weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return grad.t() @ x


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(functional.linear(x, weight, bias))


def linear_residual(x: Tensor, weight: Tensor, residual: Tensor) -> Tensor:
    return residual + functional.linear(x, weight)


def gated_linear(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(functional.linear(x, gate)) * functional.linear(x, up)


def norm_linear(x: Tensor, scale: Tensor, weight: Tensor) -> Tensor:
    return functional.linear(functional.rms_norm(x, scale.shape, scale, 1e-6), weight)


def int8_linear(x: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
    return functional.linear(x, weight.to(x.dtype)) * scale


def int4_linear(x: Tensor, packed: Tensor, scale: Tensor) -> Tensor:
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(1)
    return functional.linear(x, (codes.to(x.dtype) - 8) * scale[:, None])


def grouped_linear(x: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    return torch._grouped_mm(x, weights.mT, ends)


@dataclass(frozen=True)
class Product(Program):
    """Each input is a letter for each axis, and may add a dtype after a colon."""

    shape: str

    @property
    def name(self) -> str:
        return f"{self.function.__name__}/{self.shape}" + ("/f32" if "float32" in self.inputs else "")

    def make_inputs(self, device: str) -> list[Tensor]:
        extents = dict(zip("mnkg", map(int, self.shape.split("x")), strict=False))
        extents["h"] = extents["k"] // 2

        def make(axes: str, _: str, dtype: str) -> Tensor:
            shape = [extents[axis] for axis in axes]
            if dtype == "int8":
                return torch.randint(-127, 128, shape, dtype=torch.int8, device=device)
            if dtype == "uint8":
                return torch.randint(256, shape, dtype=torch.uint8, device=device)
            if dtype == "ends":
                groups = torch.randint(extents["g"], (extents["m"],), device=device)
                return groups.bincount(minlength=extents["g"]).cumsum(0).int()
            tensor = torch.randn(shape, dtype=getattr(torch, dtype or "bfloat16"), device=device)
            return tensor.mul_(extents["k"] ** -0.25)  # so that results stay near 1

        return [make(*text.partition(":")) for text in self.inputs.split()]


_SHAPES: list[tuple[Callable[..., Tensor], str, str]] = [
    (
        linear,
        "mk nk",
        " ".join(f"{m}x{nk}" for nk in ("6144x4096", "4096x14336", "2048x8192") for m in (1, 32, 256, 8192)),
    ),
    (linear, "mk nk", "1x128256x2048 1024x768x768 8192x50257x768"),
    (input_gradient, "mk kn", "8192x4096x14336 8192x768x50257"),
    (weight_gradient, "km kn", "14336x4096x8192 768x768x32768"),
    (linear_gelu, "mk nk n", "16384x3072x768 1024x3072x768"),
    (linear_residual, "mk nk mn", "8192x4096x4096 8x4096x4096"),
    (gated_linear, "mk nk nk", "8192x14336x4096 1x8192x2048"),
    (norm_linear, "mk k nk", "1x3072x2048"),
    (int8_linear, "mk nk:int8 n", "8x14336x4096"),
]
# No tile and no constant of the cost model was chosen with these.
_UNTUNED_SHAPES: list[tuple[Callable[..., Tensor], str, str]] = [
    (linear, "mk nk", "4x5120x13824 96x3584x3584 700x11008x4096 3000x1280x5120"),
    (linear_gelu, "mk nk n", "6000x4096x1024"),
    (gated_linear, "mk nk nk", "24x18944x3584"),
    (int8_linear, "mk nk:int8 n", "1x5120x5120"),
    (int4_linear, "mk nh:uint8 n", "4x11008x4096"),
    (grouped_linear, "mk gnk g:ends", "8x1536x2048x64 256x1536x2048x64 32768x1536x2048x64 8192x7168x4096x8"),
]

_CPU_SHAPES: list[tuple[Callable[..., Tensor], str, str]] = [
    *(
        (linear, inputs, " ".join(f"{m}x{nk}" for nk in ("1536x576", "6144x4096") for m in rows))
        for inputs, rows in (("mk:float32 nk:float32", (1, 4, 32, 256, 2048)), ("mk nk", (1, 4, 32, 256)))
    ),
    (input_gradient, "mk:float32 kn:float32", "1x6144x4096 512x768x3072"),
    (weight_gradient, "km:float32 kn:float32", "3072x768x512"),
    (int8_linear, "mk:float32 nk:int8 n:float32", "1x6144x4096"),
    (int4_linear, "mk:float32 nh:uint8 n:float32", "1x6144x4096"),
    (int4_linear, "mk nh:uint8 n", "1x6144x4096"),
]

_UNTUNED_CPU_SHAPES: list[tuple[Callable[..., Tensor], str, str]] = [
    (linear, inputs, " ".join(f"{m}x{nk}" for nk in ("4864x896", "2051x3001") for m in (1, 19, 700)))
    for inputs in ("mk:float32 nk:float32", "mk nk")
]

PROGRAMS, UNTUNED_PROGRAMS, CPU_PROGRAMS, UNTUNED_CPU_PROGRAMS = (
    [Product(function, inputs, shape) for function, inputs, shapes in table for shape in shapes.split()]
    for table in (_SHAPES, _UNTUNED_SHAPES, _CPU_SHAPES, _UNTUNED_CPU_SHAPES)
)
# For the paths that the others do not take: f32, and with SUREFUSE_DISABLE_WGMMA=1, `mma.sync`.
SQUARE_PROGRAMS: list[Program] = [
    Product(linear, "mk nk", "4096x4096x4096"),
    Product(linear, "mk nk", "1x4096x4096"),
    Product(linear, "mk:float32 nk:float32", "4096x4096x4096"),
    Product(input_gradient, "mk:float32 kn:float32", "4096x4096x4096"),
    Product(linear, "mk:float32 nk:float32", "1x4096x4096"),
]
