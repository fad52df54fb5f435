"""Matrix products. A bias is added before the result is rounded, as cuBLAS does."""

from typing import Any

from surefuse._torch.rules.registry import Kind, Type, is_constant, is_float, rule, scaled, wide
from surefuse._tracing import Tensor, call


def product(a: Tensor, b: Tensor, tf32: bool) -> Any:
    """Before its rounding."""
    dtype = "f32" if is_float(a.dtype) and a.dtype != "f64" else a.dtype
    return call("matmul", a, b, dtype, tf32)


def _added(x: Tensor, term: Any, beta: Any, alpha: Any) -> Any:
    """A `beta` of zero hides even NaN."""
    term = scaled(term, alpha)
    if is_constant(beta, 0):
        return term
    bias = scaled(wide(x), beta)
    return term + (call("where", beta == 0, 0, bias) if isinstance(beta, Tensor) else bias)


@rule("mm bmm mv dot vdot", Kind.PRODUCT)
def _multiply(out: Type, a: Tensor, b: Tensor, out_dtype: Any = None, *, tf32: bool) -> Any:
    return product(a, b, tf32)


@rule("addmm baddbmm addmv", Kind.PRODUCT, takes_values=True)
def _multiply_and_add(
    out: Type,
    x: Tensor,
    a: Tensor,
    b: Tensor,
    out_dtype: Any = None,
    *,
    tf32: bool,
    beta: Any = 1,
    alpha: Any = 1,
) -> Any:
    return _added(x, product(a, b, tf32), beta, alpha)


@rule("addbmm", Kind.PRODUCT, takes_values=True)
def _add_batch(
    out: Type, x: Tensor, a: Tensor, b: Tensor, *, tf32: bool, beta: Any = 1, alpha: Any = 1
) -> Any:
    """The batch is only a longer K."""
    depth = a.shape[0] * a.shape[2]
    left = call("permute", a, [1, 0, 2]).reshape([a.shape[1], depth])
    return _added(x, product(left, b.reshape([depth, b.shape[2]]), tf32), beta, alpha)
