"""Our operators for attention, as passes of the attention primitive."""

from typing import Any

from surefuse import _functions as sf
from surefuse._torch.attention_operators import kept
from surefuse._torch.rules.registry import Kind, Type, is_constant, rule, wide
from surefuse._tracing import Tensor, call


def _operands(
    scale: Any, cap: float, query: Tensor, key: Tensor, value: Tensor, mask: Any, noise: Any, dropout: float
) -> list[Any]:
    """Those of `attention_pass` from `q` to `keep`."""
    keep = None
    if noise is not None:
        is_kept = kept(_grouped(noise, key), sf.iota(key.shape[2], "i32"), dropout)
        keep = sf.where(is_kept, sf.cast(1 / (1 - dropout) if dropout < 1 else 0, wide(query).dtype), 0)
    masks = [None, None]
    if mask is not None:
        mask = _grouped(mask.reshape([1] * (4 - mask.ndim) + list(mask.shape)), key)
        masks = [mask, None] if mask.dtype == "bool" else [None, mask.astype(wide(query).dtype)]
    return [*(_grouped(each, key) for each in (query, key, value)), scale, cap, *masks, keep]


def _grouped(x: Tensor, key: Tensor) -> Any:
    """With an axis for the key heads, and one for the query heads of each."""
    batch, heads, *matrix = x.shape
    groups = [1, 1] if is_constant(heads, 1) else [key.shape[1], heads // key.shape[1]]
    return x.reshape([batch, *groups, *matrix])


@rule("surefuse.attention", Kind.PRODUCT)
def _forward(out: Type, *arguments: Any, tf32: bool) -> Any:
    *first, is_causal, scale, cap, _ = arguments
    return call("attention_pass", "forward", *_operands(scale, cap, *first), None, None, None, is_causal)


@rule("surefuse.attention_backward", Kind.PRODUCT)
def _backward(out: Type, *arguments: Any, tf32: bool) -> Any:
    *first, is_causal, scale, cap, grad, log_sum, delta = arguments
    operands = _operands(scale, cap, *first) + [_grouped(each, first[1]) for each in (grad, log_sum, delta)]
    of_queries = call("attention_pass", "query_gradient", *operands, is_causal)
    of_keys, of_values = call("attention_pass", "key_gradient", *operands, is_causal)
    return of_queries, of_keys, of_values, call("attention_pass", "score_gradient", *operands, is_causal)
