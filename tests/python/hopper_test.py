"""Triton's kernels for sm_90 must get no finding, and their products a tensor core's bits."""

from typing import Any

import numpy
import pytest
import torch

import surefuse

kernels = pytest.importorskip("hopper_kernels")

TILES = {"BM": 128, "BN": 128, "BK": 64}
HEADS = {"BM": 128, "BN": 64, "D": 64}
SIZES = {"M": 200, "N": 144, "K": 320}  # ragged tiles, and more steps than stages
SEQUENCES = {"M": 128, "N": 320}


def assert_sound(result: surefuse.CheckResult, blocks: dict[str, int]) -> None:
    # Triton 3.6 then loads a tile over live mbarriers, and on an H100 its attention gives NaN.
    is_faulty = blocks.get("SPECIALIZE") and kernels.triton.__version__.startswith("3.6.")
    assert [finding["kind"] for finding in result.findings] == (["barrier"] if is_faulty else [])


def random(*shape: int) -> torch.Tensor:
    return (torch.randn(shape) * torch.randn(shape).exp()).clamp(-9, 9).bfloat16()


def tensor_core(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b` as Hopper adds it up, for normal numbers. This model shares nothing with the simulator's."""
    left, right = a.double().numpy()[:, :, None], b.double().numpy()[None]

    def exponent(x: Any) -> Any:
        return numpy.where(x == 0, -200, numpy.frexp(x)[1] - 1)

    def cut(x: Any, place: Any) -> Any:
        return numpy.ldexp(numpy.trunc(numpy.ldexp(x, -place)), place)

    total = numpy.zeros((len(a), b.shape[1]))
    for start in range(0, len(b), 16):
        x, y = left[:, start : start + 16], right[:, start : start + 16]
        place = numpy.maximum((exponent(x) + exponent(y)).max(1), exponent(total)) - 25
        total = cut(x * y, place[:, None]).sum(1) + cut(total, place)
        total = cut(total, exponent(total) - 23)
    return torch.from_numpy(total).float()


def softmax_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return (q.float() @ k.float().T / 8).softmax(1) @ v.float()


def check_product(kernel: Any, blocks: dict[str, int], **options: Any) -> surefuse.CheckResult:
    inputs = [random(SIZES["M"], SIZES["K"]), random(SIZES["K"], SIZES["N"])]
    grid = [-(-SIZES[size] // blocks["B" + size]) for size in "MN"]
    return surefuse.check(
        kernel, tensor_core, SIZES, blocks, inputs=inputs, grid=grid, rtol=0, atol=0, **options
    )


def check_attention(kernel: Any, spec: Any, blocks: dict[str, int], **options: Any) -> surefuse.CheckResult:
    inputs = [random(SEQUENCES[size], HEADS["D"]) for size in "MNN"]
    return surefuse.check(kernel, spec, SEQUENCES, HEADS | blocks, inputs=inputs, grid=[1], **options)


@pytest.mark.parametrize(
    ("kernel", "blocks", "descriptors"),
    [
        pytest.param(kernels.matmul, TILES, None, id="pointers"),
        pytest.param(kernels.matmul, dict.fromkeys(TILES, 32), None, id="mma.sync"),
        pytest.param(
            kernels.matmul_by_descriptors,
            TILES | {"SPECIALIZE": False},
            {"a": (128, 64), "b": (64, 128), "c": (128, 128)},
            id="given descriptors",
        ),
        pytest.param(
            kernels.matmul_making_descriptors, TILES | {"SPECIALIZE": False}, None, id="own descriptors"
        ),
        pytest.param(
            kernels.matmul_making_descriptors, TILES | {"SPECIALIZE": True}, None, id="specialized warps"
        ),
    ],
)
def test_a_product_has_hoppers_bits(kernel: Any, blocks: dict[str, int], descriptors: Any) -> None:
    assert_sound(check_product(kernel, blocks, descriptors=descriptors), blocks)


def test_ampere_gives_other_bits() -> None:
    result = check_product(kernels.matmul, TILES, device="sim:sm_80")
    assert [finding["kind"] for finding in result.findings] == ["wrong-result"]


def test_the_products_of_attention_have_hoppers_bits() -> None:
    def spec(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return tensor_core(tensor_core(q, k.T).bfloat16(), v)

    assert check_attention(kernels.two_products, spec, {}, rtol=0, atol=0).findings == []


@pytest.mark.parametrize(
    ("kernel", "blocks", "descriptors"),
    [
        pytest.param(kernels.attention, {}, None, id="pointers"),
        pytest.param(
            kernels.attention_by_descriptors,
            {"SPECIALIZE": False},
            {"q": (128, 64), "k": (64, 64), "v": (64, 64), "o": (128, 64)},
            id="given descriptors",
        ),
        pytest.param(kernels.attention_making_descriptors, {"SPECIALIZE": False}, None, id="own descriptors"),
        pytest.param(
            kernels.attention_making_descriptors, {"SPECIALIZE": True}, None, id="specialized warps"
        ),
    ],
)
def test_attention(kernel: Any, blocks: dict[str, int], descriptors: Any) -> None:
    # The weights are rounded to bf16, so this is the tolerance of that dtype.
    assert_sound(
        check_attention(kernel, softmax_attention, blocks, descriptors=descriptors, rtol=0.02), blocks
    )


def test_descriptors_are_refused_where_they_cannot_be() -> None:
    with pytest.raises(TypeError, match="'K', which is no tensor"):
        check_product(kernels.matmul, TILES, descriptors={"K": (8,)})
    with pytest.raises(TypeError, match=r"are for a @triton\.jit function"):
        check_product("__global__ void k() {}", TILES, descriptors={"a": (8, 8)})
