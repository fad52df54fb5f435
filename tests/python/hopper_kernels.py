"""Triton's matrix product and attention, in the ways in which they are written for sm_90."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


@triton.jit
def matmul_by_descriptors(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPECIALIZE: tl.constexpr,
) -> None:
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(K, BK), warp_specialize=SPECIALIZE):
        total = tl.dot(a.load([row, step * BK]), b.load([step * BK, column]), total)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def matmul_making_descriptors(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPECIALIZE: tl.constexpr,
) -> None:
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN])
    result = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    matmul_by_descriptors(left, right, result, K, BM, BN, BK, SPECIALIZE)


@triton.jit
def two_products(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    N: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    """Attention without its softmax, and so without an approximate instruction."""
    rows = (tl.program_id(0) * BM + tl.arange(0, BM)[:, None]) * D + tl.arange(0, D)[None, :]
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, N, BN):
        keys = (start + tl.arange(0, BN)[:, None]) * D + tl.arange(0, D)[None, :]
        scores = tl.dot(tl.load(q + rows), tl.load(k + keys).T)
        total = tl.dot(scores.to(v.dtype.element_ty), tl.load(v + keys), total)
    tl.store(o + rows, total)


@triton.jit
def _attend(
    query: tl.tensor, keys: tl.tensor, values: tl.tensor, peak: tl.tensor, weight: tl.tensor, total: tl.tensor
) -> tl.tuple:
    scores = tl.dot(query, keys.T) * 0.125
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    shares = tl.exp(scores - new_peak[:, None])
    decay = tl.exp(peak - new_peak)
    total = tl.dot(shares.to(values.dtype), values, total * decay[:, None])
    return new_peak, weight * decay + tl.sum(shares, 1), total


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    queries = (tl.program_id(0) * BM + tl.arange(0, BM)[:, None]) * D + tl.arange(0, D)[None, :]
    query = tl.load(q + queries)
    peak, weight = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, N, BN):
        keys = (start + tl.arange(0, BN)[:, None]) * D + tl.arange(0, D)[None, :]
        peak, weight, total = _attend(query, tl.load(k + keys), tl.load(v + keys), peak, weight, total)
    tl.store(o + queries, total / weight[:, None])


@triton.jit
def attention_by_descriptors(
    q: tl.tensor_descriptor,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    o: tl.tensor_descriptor,
    N: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    SPECIALIZE: tl.constexpr,
) -> None:
    query = q.load([tl.program_id(0) * BM, 0])
    peak, weight = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in tl.range(0, N, BN, warp_specialize=SPECIALIZE):
        peak, weight, total = _attend(query, k.load([start, 0]), v.load([start, 0]), peak, weight, total)
    o.store([tl.program_id(0) * BM, 0], (total / weight[:, None]).to(o.dtype))


@triton.jit
def attention_making_descriptors(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    SPECIALIZE: tl.constexpr,
) -> None:
    queries = tl.make_tensor_descriptor(q, [M, D], [D, 1], [BM, D])
    keys = tl.make_tensor_descriptor(k, [N, D], [D, 1], [BN, D])
    values = tl.make_tensor_descriptor(v, [N, D], [D, 1], [BN, D])
    result = tl.make_tensor_descriptor(o, [M, D], [D, 1], [BM, D])
    attention_by_descriptors(queries, keys, values, result, N, D, BM, BN, SPECIALIZE)
