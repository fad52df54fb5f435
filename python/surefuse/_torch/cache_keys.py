"""What a compiled graph depends on that the key of AOTAutograd's cache lacks, in one release or in all."""

import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._library.custom_ops import OPDEFS
from torch.utils._pytree import tree_leaves

from surefuse import _native
from surefuse._torch import effects, locations, streams

_PYTORCH_NAMESPACES = ("aten", "prims", "c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor")


@functools.cache
def build() -> str:
    """Names this Surefuse and this PyTorch. A version alone would miss the edits between releases."""
    digest = hashlib.sha256(Path(_native.__file__).read_bytes())
    for source in sorted(Path(__file__).resolve().parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return f"Surefuse {_native.version} ({digest.hexdigest()[:16]}) with PyTorch {torch.__version__}"


def source_lines(module: fx.GraphModule) -> list[str]:
    """Each once, in the order of first use. Graphs with equal keys have theirs in matching positions."""
    return list(dict.fromkeys(map(locations.line_of, _nodes(module))))


def key_of(module: fx.GraphModule, options: object) -> str | None:
    """For one of Dynamo's graphs. It has none if its trace would run code that no key covers."""
    if any(map(_hides_code, _nodes(module))):
        return None
    lines = {line: position for position, line in enumerate(source_lines(module))}
    nodes = [(lines[locations.line_of(node)], *_notes(node)) for node in _nodes(module)]
    return hashlib.sha256(repr((build(), options, _settings(), nodes)).encode()).hexdigest()


def _nodes(module: fx.GraphModule) -> Iterator[fx.Node]:
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            yield from each.graph.nodes


def _tensors(*nodes: fx.Node) -> list[torch.Tensor]:
    values = tree_leaves([node.meta.get("example_value") for node in nodes])
    return [each for each in values if isinstance(each, torch.Tensor)]


def _custom_operators(node: fx.Node) -> list[Any]:
    """The overloads that it may call, unless they are PyTorch's."""
    target = node.target
    if isinstance(target, torch._ops.OpOverloadPacket):
        overloads = [getattr(target, name) for name in target.overloads()]
    else:
        overloads = [target] if isinstance(target, torch._ops.OpOverload) else []
    return [each for each in overloads if each.namespace not in _PYTORCH_NAMESPACES]


def _hides_code(node: fx.Node) -> bool:
    owner = node.graph.owning_module
    is_input = node.op == "get_attr" and (node.target in owner._parameters or node.target in owner._buffers)
    if is_input or node.op == "placeholder":  # a subclass of tensor is traced through its own dispatch
        return any(type(each).__module__.partition(".")[0] != "torch" for each in _tensors(node))
    if node.op in ("get_attr", "call_module"):  # AOTAutograd's key lacks the values of a constant
        return not isinstance(getattr(owner, node.target, None), fx.GraphModule)
    if effects.higher_order_name(node).startswith("triton_kernel"):  # an index into a table of this process
        return True
    if not (overloads := _custom_operators(node)):
        return False
    # Only a `custom_op` is sure to stay whole, and not if it is a `triton_op`. Its gradient never does.
    definitions = (OPDEFS.get(each._name) for each in overloads)
    is_opaque = all(each is not None and not each._torch_dispatch_fns for each in definitions)
    return not is_opaque or any(each.requires_grad for each in _tensors(node))


def _notes(node: fx.Node) -> Iterator[object]:
    yield streams.stream_of(node)
    yield node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    for overload in _custom_operators(node):
        yield str(overload._schema), sorted(map(str, overload.tags))
        yield [(each.dtype, each.device, each.shape, each.stride()) for each in _tensors(node)]


def _settings() -> tuple[object, ...]:
    """Those that choose which operators a trace holds."""
    cuda, distributed = torch.backends.cuda, torch.distributed
    return (
        (os.environ.get("SUREFUSE_DISABLE_FMA"), os.environ.get("SUREFUSE_DISABLE_WGMMA")),
        (torch.get_default_dtype(), torch.get_default_device(), torch.is_inference_mode_enabled()),
        [(torch.is_autocast_enabled(each), torch.get_autocast_dtype(each)) for each in ("cpu", "cuda")],
        (torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled, torch._C._get_sdp_priority_order()),
        torch.backends.cudnn.conv.fp32_precision,
        (cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()),
        (cuda.math_sdp_enabled(), cuda.fp16_bf16_reduction_math_sdp_allowed(), cuda.matmul.fp32_precision),
        distributed.is_available() and distributed.is_initialized() and distributed.get_rank(),
    )
