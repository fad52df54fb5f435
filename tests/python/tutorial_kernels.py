"""Triton kernels of the kinds that its tutorials teach, with the wrappers that their authors would write."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(y, x, x_stride, y_stride, rows, length, WIDTH: tl.constexpr, STAGES: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=STAGES):
        values = tl.load(x + row * x_stride + columns, columns < length, -float("inf"))
        powers = tl.exp(values - tl.max(values, 0))
        tl.store(y + row * y_stride + columns, powers / tl.sum(powers, 0), columns < length)


def softmax(x):
    """A persistent kernel, whose grid follows from its registers."""
    y = torch.empty_like(x)
    arguments = y, x, x.stride(0), y.stride(0), *x.shape, triton.next_power_of_2(x.shape[1]), 2
    compiled = softmax_rows.warmup(*arguments, num_warps=8, grid=(1,))
    compiled._init_handles()
    gpu = triton.runtime.driver.active.utils.get_device_properties(x.device.index)
    resident = gpu["multiprocessor_count"] * (gpu["max_num_regs"] // (compiled.n_regs * 8 * gpu["warpSize"]))
    compiled[(min(resident, triton.cdiv(len(x), 3)), 1, 1)](*arguments)
    return y


@triton.heuristics({"WIDTH": lambda arguments: triton.next_power_of_2(arguments["length"])})
@triton.jit
def norm_forward(x, weight, bias, y, means, scales, length, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    inside = columns < length
    values = tl.load(x + row * length + columns, inside, 0.0).to(tl.float32)
    mean = tl.sum(values) / length
    centred = tl.where(inside, values - mean, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / length + 1e-5)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    result = centred * scale * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
    tl.store(y + row * length + columns, result, inside)


@triton.jit
def norm_backward(
    x,
    weight,
    dy,
    means,
    scales,
    dx,
    sums,
    locks,
    length,
    GROUPS: tl.constexpr,
    WIDTH: tl.constexpr,
    WAITS: tl.constexpr,
):
    """Rows add into their group's sums under a lock. The first of a group finds them unwritten."""
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    inside = columns < length
    scale = tl.load(scales + row)
    values = tl.load(x + row * length + columns, inside, 0.0).to(tl.float32)
    normal = tl.where(inside, (values - tl.load(means + row)) * scale, 0.0)
    slope = tl.load(dy + row * length + columns, inside, 0.0).to(tl.float32)
    weighted = slope * tl.load(weight + columns, inside, 0.0)
    correction = (normal * tl.sum(normal * weighted) + tl.sum(weighted)) / length
    tl.store(dx + row * length + columns, (weighted - correction) * scale, inside)

    group = row % GROUPS
    places = sums + group * 2 * length + columns
    of_weight, of_bias = slope * normal, slope
    if WAITS:
        while tl.atomic_cas(locks + group, 0, 1) == 1:
            pass
    is_first = tl.load(locks + GROUPS + group) == 0
    tl.debug_barrier()  # or with Triton 3.6 one warp may set the flag before another has read it
    if is_first:
        tl.atomic_xchg(locks + GROUPS + group, 1)
    else:
        of_weight += tl.load(places, inside)
        of_bias += tl.load(places + length, inside)
    tl.store(places, of_weight, inside)
    tl.store(places + length, of_bias, inside)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, bias, waits=True):
        y, means, scales = torch.empty_like(x), torch.empty(len(x)), torch.empty(len(x))
        norm_forward[(len(x),)](x, weight, bias, y, means, scales, x.shape[1])
        context.save_for_backward(x, weight, means, scales)
        context.waits = waits
        return y

    @staticmethod
    def backward(context, dy):
        x, weight, means, scales = context.saved_tensors
        groups, length = 4, x.shape[1]
        dx, sums, locks = (
            torch.empty_like(x),
            torch.empty(groups, 2, length),
            torch.zeros(2 * groups, dtype=torch.int32),
        )
        width = triton.next_power_of_2(length)
        norm_backward[(len(x),)](
            x, weight, dy, means, scales, dx, sums, locks, length, groups, width, context.waits
        )
        return dx, *sums.sum(0).to(x.dtype), None


@triton.autotune(
    [
        triton.Config({"BM": 64, "BN": 64, "BK": 32}, num_stages=3),
        triton.Config({"BM": 32, "BN": 32, "BK": 32}, num_stages=2, num_warps=2),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def product(a, b, c, M, N, K, a_strides, b_strides, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    across = tl.cdiv(N, BN)
    rows = tl.program_id(0) // across * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    steps = tl.arange(0, BK)
    a += rows % M * a_strides[0] + steps[None, :] * a_strides[1]
    b += steps[:, None] * b_strides[0] + columns % N * b_strides[1]
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, K, BK):
        total = tl.dot(
            tl.load(a, steps[None, :] < K - first, 0.0), tl.load(b, steps[:, None] < K - first, 0.0), total
        )
        a += BK * a_strides[1]
        b += BK * b_strides[0]
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


def matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)
    product[lambda meta: (triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"]),)](
        a, b, c, M, N, K, a.stride(), b.stride()
    )
    return c


@triton.jit
def tile_of(tensor, first, T, B: tl.constexpr, D: tl.constexpr):
    return tensor + (tl.program_id(1) * T + first + tl.arange(0, B)[:, None]) * D + tl.arange(0, D)[None, :]


@triton.jit
def causal_scores(q, k, first_query, first_key, scale, B: tl.constexpr):
    visible = first_query + tl.arange(0, B)[:, None] >= first_key + tl.arange(0, B)[None, :]
    return tl.where(visible, tl.dot(q, tl.trans(k)) * scale, -float("inf"))


@triton.jit
def attend(Q, K, V, Out, L, scale, T, B: tl.constexpr, D: tl.constexpr):
    own = tl.program_id(0) * B
    q = tl.load(tile_of(Q, own, T, B, D))
    top, total, mixed = (
        tl.full([B], -float("inf"), tl.float32),
        tl.zeros([B], tl.float32),
        tl.zeros([B, D], tl.float32),
    )
    for first in range(0, own + B, B):
        scores = causal_scores(q, tl.load(tile_of(K, first, T, B, D)), own, first, scale, B)
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        mixed = tl.dot(weights.to(q.dtype), tl.load(tile_of(V, first, T, B, D)), mixed * decay[:, None])
        top, total = higher, total * decay + tl.sum(weights, 1)
    tl.store(tile_of(Out, own, T, B, D), mixed / total[:, None])
    tl.store(L + tl.program_id(1) * T + own + tl.arange(0, B), top + tl.log(total))


@triton.jit
def attend_backward(Q, K, V, Out, L, dOut, dQ, dK, dV, scale, T, B: tl.constexpr, D: tl.constexpr):
    own = tl.program_id(0) * B
    k, v = tl.load(tile_of(K, own, T, B, D)), tl.load(tile_of(V, own, T, B, D))
    dk, dv = tl.zeros([B, D], tl.float32), tl.zeros([B, D], tl.float32)
    for first in range(own, T, B):
        q, slope = tl.load(tile_of(Q, first, T, B, D)), tl.load(tile_of(dOut, first, T, B, D))
        logs = tl.load(L + tl.program_id(1) * T + first + tl.arange(0, B))
        weights = tl.exp(causal_scores(q, k, first, own, scale, B) - logs[:, None])
        delta = tl.sum(slope.to(tl.float32) * tl.load(tile_of(Out, first, T, B, D)), 1)
        dscores = (weights * (tl.dot(slope, tl.trans(v)) - delta[:, None]) * scale).to(q.dtype)
        dv = tl.dot(tl.trans(weights.to(q.dtype)), slope, dv)
        dk = tl.dot(tl.trans(dscores), q, dk)
        tl.atomic_add(tile_of(dQ, first, T, B, D), tl.dot(dscores, k), sem="relaxed")
    tl.store(tile_of(dK, own, T, B, D), dk)
    tl.store(tile_of(dV, own, T, B, D), dv)


class CausalAttention(torch.autograd.Function):
    @staticmethod
    def forward(context, q, k, v):
        heads, length, size = q.shape
        out, logs = torch.empty_like(q), torch.empty(heads, length)
        attend[(length // 64, heads)](q, k, v, out, logs, size**-0.5, length, 64, size)
        context.save_for_backward(q, k, v, out, logs)
        return out

    @staticmethod
    def backward(context, slope):
        q, k, v, out, logs = context.saved_tensors
        heads, length, size = q.shape
        dq, dk, dv = torch.zeros(q.shape), torch.empty_like(k), torch.empty_like(v)
        attend_backward[(length // 64, heads)](
            q, k, v, out, logs, slope, dq, dk, dv, size**-0.5, length, 64, size
        )
        return dq.to(q.dtype), dk, dv
