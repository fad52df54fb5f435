"""Images are channels-last between convolutions, and nothing that a caller can see shows it."""

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from comparing import assert_as_eager, fuse, new_report
from surefuse._torch import channels_last


@pytest.fixture(autouse=True)
def on_any_device(monkeypatch):
    monkeypatch.setattr(channels_last, "_has_tensor_cores", lambda x: True)
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield


def integers(*shape, device):
    """Their sums are exact in any order, and as TF32."""
    return torch.randint(-2, 3, shape, device=device).float().requires_grad_()


def block(x, dense, depthwise):
    hidden = functional.conv2d(x, dense, padding=1).clamp(-3, 3)
    return functional.conv2d(functional.max_pool2d(hidden + 1, 2), depthwise, padding=1, groups=8)


def block_operands(device, batch=2):
    return [integers(*shape, device=device) for shape in [(batch, 4, 6, 10), (8, 4, 3, 3), (8, 1, 3, 3)]]


@torch.library.custom_op("channels_last_test::first_row", mutates_args=())
def first_row(x: torch.Tensor) -> torch.Tensor:
    return x.view(-1)[:5].clone()


first_row.register_fake(lambda x: x.new_empty(5))

USES = {
    "result": lambda y: y.relu(),
    "view": lambda y: y.view(y.shape[0], -1) * 2,
    "aliases": lambda y: (y, y[:, 1:], y.transpose(1, 2)),
    "strides": lambda y: y.as_strided([7, 3], [5, 2], 1) + 1,
    "update": lambda y: y.index_fill_(1, torch.tensor([2], device=y.device), 0)[..., 1:].mul_(2),
    "custom operator": lambda y: first_row(y.detach() + 1),
    "norm and cat": lambda y: torch.cat([functional.group_norm(y, 2), y], 1),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("is_trained", [False, True])
def test_what_follows_a_convolution_sees_eagers_strides(use, is_trained, device):
    with torch.set_grad_enabled(is_trained):
        assert_as_eager(
            lambda *operands: USES[use](block(*operands)),
            block_operands(device),
            strict=False,
            tolerance=2e-2,
        )


def test_dynamic_shapes(device):
    assert_as_eager(block, block_operands(device), block_operands(device, 3), dynamic=True, tolerance=2e-2)


@pytest.mark.parametrize("is_trained", [False, True])
def test_each_convolution_gets_channels_last_images(is_trained, device):
    layouts = []

    class Watcher(TorchDispatchMode):
        @classmethod
        def ignore_compile_internals(cls):
            return True

        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if "convolution" in str(operator):
                layouts.append(arguments[0].is_contiguous(memory_format=torch.channels_last))
            return operator(*arguments, **keywords or {})

    with new_report() as report, torch.set_grad_enabled(is_trained), Watcher():
        result = fuse(block)(*block_operands(device))
        if is_trained:
            result.sum().backward()
    assert layouts == [True] * (4 if is_trained else 2)
    assert not report().fallbacks
