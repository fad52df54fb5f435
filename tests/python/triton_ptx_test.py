"""The PTX that Triton makes of correct kernels must run in the simulator, and get no finding."""

import numpy
import pytest

import surefuse

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


def random(*shape, dtype=numpy.float32):
    return numpy.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def assert_passes(kernel, spec, inputs, grid, blocks, **sizes):
    result = surefuse.check(kernel, spec, sizes, blocks, inputs=inputs, grid=grid)
    assert result.findings == []
    assert result


@triton.jit
def softmax(x, z, N, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.program_id(0) * N + columns
    values = tl.load(x + row, columns < N, other=-float("inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values))
    tl.store(z + row, powers / tl.sum(powers), columns < N)


@pytest.mark.parametrize(("length", "block", "dtype"), [(1000, 1024, "float32"), (20, 32, "float16")])
def test_softmax(length, block, dtype):
    def spec(x):
        return numpy.exp(x) / numpy.exp(x).sum(1, keepdims=True)

    assert_passes(softmax, spec, [random(3, length, dtype=dtype)], [3], {"BLOCK": block}, N=length)


@triton.jit
def layer_norm(x, weight, bias, z, N, BLOCK: tl.constexpr):
    start = tl.program_id(0) * N
    sums = tl.zeros([BLOCK], tl.float32)
    squares = tl.zeros([BLOCK], tl.float32)
    for first in range(0, N, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + columns, columns < N, other=0)
        sums += values
        squares += values * values
    mean = tl.sum(sums) / N
    scale = tl.rsqrt(tl.sum(squares) / N - mean * mean + 1e-5)
    for first in range(0, N, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        inside = columns < N
        normal = (tl.load(x + start + columns, inside) - mean) * scale
        result = normal * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
        tl.store(z + start + columns, result, inside)


def test_layer_norm():
    def spec(x, weight, bias):
        return (x - x.mean(1, keepdims=True)) / numpy.sqrt(x.var(1, keepdims=True) + 1e-5) * weight + bias

    assert_passes(layer_norm, spec, [random(3, 700), random(700), random(1, 700)], [3], {"BLOCK": 256}, N=700)


@triton.jit
def matmul(a, b, z, M, K: tl.constexpr, N: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for first in range(0, K, TILE):
        steps = first + tl.arange(0, TILE)
        left = tl.load(a + rows * K + steps[None, :], rows < M, other=0)
        total = tl.dot(left, tl.load(b + steps[:, None] * N + columns), total)
    tl.store(z + rows * N + columns, total, rows < M)


@pytest.mark.parametrize(("dtype", "tile"), [("float32", 16), ("float16", 32)])
def test_dot(dtype, tile):
    def spec(a, b):
        return a.astype(numpy.float32) @ b.astype(numpy.float32)

    # Values that tf32 holds exactly, so that the default tolerance applies.
    inputs = [random(*shape, dtype=numpy.float16).astype(dtype) for shape in [(50, 128), (128, 64)]]
    grid = [triton.cdiv(50, tile), 64 // tile]
    assert_passes(matmul, spec, inputs, grid, {"K": 128, "N": 64, "TILE": tile, "num_stages": 3}, M=50)


@triton.jit
def running_sum_and_argmax(x, sums, places, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    offsets = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    values = tl.load(x + offsets)
    tl.store(sums + offsets, tl.cumsum(values, 1))
    tl.store(places + tl.arange(0, COLUMNS), tl.argmax(values, 0))


def test_scan_and_reduction_across_warps():
    def spec(x):
        return x.cumsum(1), x.argmax(0).astype(numpy.int32)

    assert_passes(running_sum_and_argmax, spec, [random(16, 64)], [1], {"ROWS": 16, "COLUMNS": 64})
