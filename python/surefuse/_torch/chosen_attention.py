"""Takes attention for which a kernel of PyTorch's is named already, in Dynamo's graph.

That is so in an exported program, and on the fast paths of the attention and the encoder layer of `nn`.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from surefuse._torch import attention, dispatching, products

aten = torch.ops.aten

_KERNELS = (
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
    "_scaled_dot_product_attention_math",
)
_KEY_PADDING = 1  # the `mask_type` with a row for each sequence


def replace(module: fx.GraphModule, policy: products.Policy) -> None:
    for node in list(module.graph.nodes):
        name = _operator_name(node)
        if name in _KERNELS:
            _replace_kernel(node, name, policy)
        elif name in _FAST_PATHS and _takes_fast_path(_arguments(node, name), policy):
            node.args, node.kwargs = tuple(_arguments(node, name).values()), {}
            node.target = _FAST_PATHS[name]
    module.recompile()


def _operator_name(node: fx.Node) -> str:
    name, _, overload = getattr(node.target, "__name__", "").partition(".")
    is_atens = getattr(node.target, "__module__", None) in ("torch", "torch._ops.aten")
    return name if is_atens and overload in ("", "default") else ""


def _arguments(node: fx.Node, name: str) -> dict[str, Any]:
    parameters = getattr(aten, name).default._schema.arguments
    given = dict(zip((each.name for each in parameters), node.args, strict=False)) | dict(node.kwargs)
    return {each.name: given.get(each.name, each.default_value) for each in parameters}


def _example(argument: Any) -> Any:
    return argument.meta["example_value"] if isinstance(argument, fx.Node) else argument


def _replace_kernel(node: fx.Node, name: str, policy: products.Policy) -> None:
    """Only if nothing takes the other results, which are meant for that kernel's own backward pass."""
    arguments = _arguments(node, name)
    tensors = [arguments[each] for each in ("query", "key", "value")]
    tensors.append(arguments.get("attn_mask", arguments.get("attn_bias")))
    query, key, value, mask = map(_example, tensors)
    result = _example(node)[0]
    if not (
        all(each.target is operator.getitem and (each.args[1] == 0 or not each.users) for each in node.users)
        and arguments.get("dropout_mask") is None
        and (query.ndim, query.dtype) == (4, result.dtype)
        and (mask is None or mask.is_floating_point())
        and attention.is_plain(query, key, value, mask)
        and policy.takes_attention(query, value, result.requires_grad)
    ):
        return
    options = (
        arguments["dropout_p"],
        arguments["is_causal"],
        arguments["scale"],
        attention.layout_of(result),
    )
    function = _flash if name == "_scaled_dot_product_flash_attention" else attention.attend
    with node.graph.inserting_before(node):
        ours = node.graph.call_function(function, (*tensors, *options))
    ours.meta = {**node.meta, "example_value": result}
    for part in list(node.users):
        part.replace_all_uses_with(ours)
        node.graph.erase_node(part)
    node.graph.erase_node(node)


def _flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    *rest: Any,
) -> Any:
    """Its causal mask ends at the last key, where the others' starts at the first."""
    if is_causal:
        queries, keys = (torch.arange(-each.shape[2], 0, device=query.device) for each in (query, key))
        mask = keys <= queries[:, None]
    return attention.attend(query, key, value, mask, dropout, False, *rest)


def _takes_fast_path(arguments: dict[str, Any], policy: products.Policy) -> bool:
    tensors = [each for each in map(_example, arguments.values()) if isinstance(each, Tensor)]
    if not all(map(dispatching.is_ordinary, tensors)):
        return False
    heads = arguments.get("num_head", arguments.get("num_heads"))
    head = tensors[0].new_empty(_example(arguments["embed_dim"]) // _example(heads))
    return policy.takes_attention(head, head, is_trained=False)


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    mask: Tensor | None,
    needs_weights: bool,
    averages_weights: bool,
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2)
        for each in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    )
    visible = None
    if mask is not None:  # any number but zero hides a key
        visible = (mask[:, None, None] if mask_type == _KEY_PADDING else mask) == 0
    mixed = attention.attend(q, k, v, visible, 0.0, False, None, [0, 2, 1, 3])
    if visible is not None:
        mixed = mixed.where(visible.any(-1, keepdim=True), torch.nan)
    result = functional.linear(mixed.transpose(1, 2).flatten(2), weight, bias)
    if not needs_weights:
        return result, None
    scores = q * (width // heads) ** -0.5 @ k.mT
    weights = (scores if visible is None else scores.where(visible, -torch.inf)).softmax(-1)
    return result, weights.mean(1) if averages_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections: tuple[Tensor, Tensor, Tensor, Tensor] = rest[:4]
    has_gelu, norms_first, eps = rest[4:7]
    first_norm, second_norm, up, down, (mask, mask_type) = (rest[i : i + 2] for i in range(7, 17, 2))

    def attend(x: Tensor) -> Tensor:
        return _multi_head_attention(x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, *up)
        return functional.linear(functional.gelu(hidden) if has_gelu else hidden.relu(), *down)

    for branch, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norms_first:
            x = x + branch(functional.layer_norm(x, [width], *norm, eps))
        else:
            x = functional.layer_norm(x + branch(x), [width], *norm, eps)
    return x


_FAST_PATHS: dict[str, Callable[..., Any]] = {
    "_native_multi_head_attention": _multi_head_attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
}
REPLACEMENTS: tuple[Callable[..., Any], ...] = (attention.attend, _flash, *_FAST_PATHS.values())
