import numpy
import pytest
import torch
import triton
import triton.language as tl
from jaxtyping import Float32

import surefuse


def add_ten(x: Float32[torch.Tensor, " N0"]) -> Float32[torch.Tensor, " N0"]:  # noqa: F722
    return x + 10.0


@triton.jit
def unmasked(x_ptr, z_ptr, N0, B0: tl.constexpr):
    offsets = tl.program_id(0) * B0 + tl.arange(0, B0)
    tl.store(z_ptr + offsets, tl.load(x_ptr + offsets) + 10.0, offsets < N0)


@triton.jit
def masked(x_ptr, z_ptr, N0, B0: tl.constexpr):
    offsets = tl.program_id(0) * B0 + tl.arange(0, B0)
    tl.store(z_ptr + offsets, tl.load(x_ptr + offsets, offsets < N0) + 10.0, offsets < N0)


@triton.jit
def scaled_row_sums(x_ptr, scale, z_ptr, M, N, BLOCK_M: tl.constexpr, WIDTH: tl.constexpr):
    rows, columns = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M), tl.arange(0, WIDTH)
    x = tl.load(x_ptr + rows[:, None] * N + columns, (rows[:, None] < M) & (columns < N), 0)
    tl.store(z_ptr + rows, tl.sum(x, 1) * scale, rows < M)


def test_a_missing_mask_is_found_with_its_block_and_offsets(capsys):
    result = surefuse.check(unmasked, add_ten, sizes={"N0": 200}, blocks={"B0": 32})
    assert not result
    (finding,) = result.findings
    assert [finding[key] for key in ("kind", "argument", "block", "offset")] == [
        "out-of-bounds",
        "x",
        [6, 0, 0],
        800,
    ]
    printed = capsys.readouterr().out
    assert "800..895 (INVALID)" in printed
    assert "tl.load(x_ptr + offsets) + 10.0" in printed


def test_the_corrected_kernel_passes():
    assert surefuse.check(masked, add_ten, sizes={"N0": 200}, blocks={"B0": 32})


def test_the_number_of_warps_is_no_block_size():
    def spec(x: Float32[torch.Tensor, " n"]):  # noqa: F722
        return x + 10.0

    source = """
    __global__ void add_ten(const float* x, float* z, int n) {
      int i = blockIdx.x * WIDTH + threadIdx.x;
      if (i < n) z[i] = x[i] + 10;
    }"""
    assert surefuse.check(source, spec, {"n": 100}, {"num_warps": 2, "WIDTH": 64})


def test_a_wrong_result_is_found():
    result = surefuse.check(masked, lambda x: x + 11, {"N0": 40}, inputs=[numpy.ones(40, "float32")])
    assert [finding["kind"] for finding in result.findings] == ["wrong-result"]


def test_numbers_go_by_name_and_block_sizes_cover_the_size_that_they_name():
    def spec(x: Float32[numpy.ndarray, "M N"], scale: float):  # noqa: F722
        return surefuse.sum(x, 1) * scale

    assert surefuse.check(scaled_row_sums, spec, {"M": 9, "N": 50}, {"BLOCK_M": 4, "WIDTH": 64})
    assert not surefuse.check(scaled_row_sums, spec, {"M": 9, "N": 50}, {"BLOCK_M": 4, "WIDTH": 64}, grid=[2])


@pytest.mark.parametrize(("guard", "passes"), [("i < n", True), ("i <= n", False)])
def test_cuda_source(guard, passes, device):
    source = f"""
    __global__ void add_ten(const float* x, float* z, int n) {{
      int i = blockIdx.x * B0 + threadIdx.x;
      if ({guard}) z[i] = x[i] + 10;
    }}"""
    if device == "cuda":  # there, only results are compared
        assert surefuse.check(source, add_ten, {"N0": 128}, {"B0": 64}, device=device)
    else:
        assert bool(surefuse.check(source, add_ten, {"N0": 100}, {"B0": 64})) == passes


@pytest.mark.parametrize(
    ("kernel", "spec", "sizes", "message"),
    [
        (masked, lambda x: x, {"N0": 8}, "does not say what 'x' is"),
        (masked, add_ten, {"N": 8}, "extent 'N0'"),
        (masked, add_ten, {"N0": -1}, "N0 must be"),
        (scaled_row_sums, add_ten, {"N0": 8}, "needs a value for BLOCK_M"),
        (add_ten, add_ten, {"N0": 8}, "a kernel is"),
    ],
)
def test_errors(kernel, spec, sizes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        surefuse.check(kernel, spec, sizes)
