import types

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


@triton.jit
def softmax(out_ptr, x_ptr, N, BLOCK_N: tl.constexpr, STABLE: tl.constexpr):
    places, inside = tl.program_id(0) * N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_N) < N
    x = tl.load(x_ptr + places, inside, -float("inf"))
    powers = tl.exp(x - tl.max(x) * STABLE)
    tl.store(out_ptr + places, powers / tl.sum(powers), inside)


def test_tensors_go_by_name_and_a_function_is_tried_on_each_kind_of_input():
    def spec(x: Float32[torch.Tensor, "M N"]):  # noqa: F722
        if x.min() < -100:
            raise ValueError("too low")
        return x.softmax(1)

    def check(stable):
        return surefuse.check(softmax, spec, {"M": 3, "N": 50}, {"M": 1, "BLOCK_N": 64, "STABLE": stable})

    result = check(1)
    assert result and "does not take negative-offset inputs: ValueError: too low" in result.text
    torch.testing.assert_close(result.outputs[0].sum(1), torch.ones(3))
    assert 'input_kinds=["offset"], seed=0' in check(0).text


def test_each_configuration_is_compared_with_the_spec():
    @triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], [], reset_to_zero=["total"])
    @triton.jit
    def add_up(x, total, N0, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, 32)
        tl.atomic_add(total, tl.sum(tl.load(x + i, i < N0, 0)))

    result = surefuse.check(
        add_up,
        "input x: f32[N0]\ntotal = sum(x)\noutput total",
        {"N0": 100},
        grid=lambda meta: [-(-100 // meta["BLOCK"])],
    )
    assert [(each["kind"], each["configuration"][:8]) for each in result.findings] == [
        ("wrong-result", "BLOCK=64")
    ]
    assert surefuse.check(
        add_up,
        lambda x: x.sum(),
        {"N0": 100},
        {"BLOCK": 32, "N0": 32},
        inputs=[torch.ones(100)],
        args="x,out=0",
    )


def Typed(*dims, dtype="float32"):
    return types.SimpleNamespace(dims=dims, dtype=dtype)


@triton.jit
def batched_product(
    x_ptr,
    y_ptr,
    z_ptr,
    N0,
    N1,
    N2,
    MID,
    B0: tl.constexpr,
    B1: tl.constexpr,
    B2: tl.constexpr,
    B_MID: tl.constexpr,
):
    rows = tl.program_id(2) * N0 + tl.program_id(0) * B0 + tl.arange(0, B0)[:, None]
    columns = tl.program_id(1) * B1 + tl.arange(0, B1)[None, :]
    total = tl.zeros((B0, B1), tl.float32)
    for first in range(0, MID, B_MID):
        steps = first + tl.arange(0, B_MID)
        y = tl.load(y_ptr + (tl.program_id(2) * MID + steps[:, None]) * N1 + columns)
        total += tl.dot(tl.load(x_ptr + rows * MID + steps[None, :]), y.to(tl.float32))
    tl.store(z_ptr + rows * N1 + columns, total)


@pytest.mark.parametrize("dtype", ["float32", torch.int32])
def test_the_conventions_of_the_puzzles_and_a_product_in_tf32(dtype):
    def spec(x: Typed(4, 32, 32), y: Typed(4, 32, 32, dtype=dtype)) -> Typed(4, 32, 32):
        return x @ y.float()

    sizes, blocks = {"MID": 32, "N0": 32, "N1": 32, "N2": 4}, {"B0": 16, "B1": 16, "B2": 1, "B_MID": 16}
    assert (
        "on a grid of (2, 2, 4)"
        in (result := surefuse.check(batched_product, spec, sizes, blocks, log=True)).text
    )
    assert result


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_kernel_is_read_as_editors_save_it(encoding, tmp_path):
    source = "// Größe\r\n__global__ void twice(float* y) { y[threadIdx.x] *= 2; }\r\n"
    (tmp_path / "twice.cu").write_bytes(source.encode(encoding))
    result = surefuse.check(tmp_path / "twice.cu", inputs=[numpy.arange(4, dtype="float32")], block=4)
    assert result and result.outputs[0].tolist() == [0, 2, 4, 6]


def test_the_options_of_the_command(tmp_path):
    source = """
    struct Span { float* data; int length; };
    template <int kScale> __global__ void scale(Span y) {
      extern __shared__ float staged[];
      staged[threadIdx.x] = y.data[threadIdx.x];
      if (threadIdx.x < y.length) y.data[threadIdx.x] = staged[threadIdx.x] * kScale + SHIFT;
    }"""
    options = {"name": "scale<2>", "block": 8, "shared": 32, "define": {"SHIFT": 1}, "target": "sm_80"}
    x = numpy.arange(8, dtype="float32")
    result = surefuse.check(source, inputs=[x], args="{in0,4}", html=tmp_path / "page.html", **options)
    assert result and result.outputs[0].tolist() == [1, 3, 5, 7, 4, 5, 6, 7]
    assert "shared memory" in (tmp_path / "page.html").read_text()
    (tmp_path / "spec.fuse").write_text("input x: f32[N]\ny = 2 * x + 1\noutput y\n")
    assert surefuse.check(source, tmp_path / "spec.fuse", {"N": 8}, args=["{y=x,N}"], seed=5, **options)
    assert not surefuse.check(source, inputs=[x[:7]], args="{in0,4}", **options)
    assert surefuse.check(source, inputs=[x[:7]], args="{in0,4}", allow="out-of-bounds", **options)
