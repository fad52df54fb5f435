"""Refuses calls in which PyTorch expects to see each operation. A kernel bypasses its dispatcher.

This module imports PyTorch, so it is imported only once a torch tensor is met.
"""

from typing import NoReturn

import torch
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from surefuse import _native

_is_jit_tracing = getattr(torch._C, "_is_tracing", lambda: False)  # PyTorch is removing TorchScript

# The binding asks these before a repeated call, and comes to `check` only if one says yes.
MODE_QUERIES = (
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
    _is_jit_tracing,
)

_USE_COMPILE = 'use torch.compile(function, backend="surefuse")'


def check(tensor: torch.Tensor) -> None:
    """Raises unless a kernel may take the tensor here and now."""
    if watcher := _watcher():
        raise _native.Error(f"{watcher} is active, and would not see this call's kernels; {_USE_COMPILE}")
    check_holds_elements(tensor)
    if _overrides(type(tensor), "__torch_function__"):
        _refuse(
            f"a {type(tensor).__name__}, whose __torch_function__ a kernel would bypass; "
            f"{_USE_COMPILE}, or pass tensor.as_subclass(torch.Tensor)"
        )
    if tensor.requires_grad and torch.is_grad_enabled():
        raise _native.Error(
            f"a tensor requires gradients, and this call would lose them; {_USE_COMPILE}, or detach it"
        )
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise _native.Error(
            "a tensor has a forward-mode tangent, and this call would lose it; detach the tensor"
        )


def check_holds_elements(tensor: torch.Tensor) -> None:
    """Raises a `TypeError` for a tensor that is more, or less, than elements at strides in memory."""
    if _overrides(type(tensor), "__torch_dispatch__"):
        _refuse(f"a {type(tensor).__name__}, whose __torch_dispatch__ a kernel would bypass; {_USE_COMPILE}")
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(tensor):
        _refuse(f"a tensor inside a torch.func transform, such as vmap, grad or jvp; {_USE_COMPILE}")
    if tensor.is_nested or tensor.is_quantized:
        _refuse("a nested tensor" if tensor.is_nested else "a quantized tensor")
    if tensor.layout != torch.strided:
        _refuse(f"a tensor of layout {tensor.layout}; pass tensor.to_dense()")
    if tensor.is_meta:
        _refuse("a tensor on the meta device, which has no elements")
    if tensor.numel() > 0 and not tensor._is_zerotensor() and tensor.untyped_storage().nbytes() == 0:
        _refuse("a tensor whose storage has been freed")


def _watcher() -> str | None:
    if _is_jit_tracing():
        return "torch.jit.trace"
    modes = [
        *torch.utils._python_dispatch._get_current_dispatch_mode_stack(),
        *torch.overrides._get_current_function_mode_stack(),
    ]
    # A default device and `simulate` have modes too, which concern only the functions that create tensors.
    names = [
        type(mode).__name__
        for mode in modes
        if not isinstance(mode, DeviceContext) and not hasattr(mode, "only_creates_tensors")
    ]
    if not names:
        return None
    return "make_fx" if "ProxyTorchDispatchMode" in names else f"PyTorch's mode {names[0]}"


def _overrides(kind: type, hook: str) -> bool:
    owner = next(base for base in kind.__mro__ if hook in vars(base))
    disabled = (torch._C._disabled_torch_function_impl, torch._C._disabled_torch_dispatch_impl)
    return owner not in torch.Tensor.__mro__ and vars(owner)[hook] not in disabled


def _refuse(what: str) -> NoReturn:
    raise TypeError(f"Surefuse cannot take {what}")
