"""Runs a function through the backend and eagerly, and compares everything that a caller can see."""

import contextlib

import pytest
import torch
from torch.utils._pytree import tree_leaves

import surefuse

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def fuse(function, dynamic=None, **options):
    options = {"strict": True, **options}
    return torch.compile(function, backend="surefuse", fullgraph=True, dynamic=dynamic, options=options)


@contextlib.contextmanager
def new_report():
    """Gives a function that reports what was compiled since the block began."""
    surefuse.report(clear=True)
    yield surefuse.report


def twin(value):
    """A copy with the same strides and offset."""
    if not isinstance(value, torch.Tensor):
        return value
    copy = value.new_empty(0).set_(
        value.untyped_storage().clone(), value.storage_offset(), value.shape, value.stride()
    )
    return copy.requires_grad_(value.requires_grad)


def observe(function, arguments):
    arguments = [twin(argument) for argument in arguments]
    results = [each for each in tree_leaves(function(*arguments)) if isinstance(each, torch.Tensor)]
    inputs = [each for each in arguments if isinstance(each, torch.Tensor)]
    if differentiable := [each for each in results if each.requires_grad]:
        ramps = [
            torch.arange(each.numel(), device=each.device).cos().view(each.shape) for each in differentiable
        ]
        torch.autograd.backward(differentiable, ramps)
    storages = [each.untyped_storage()._cdata for each in (*inputs, *results)]
    return {
        "values": {"results": results, "inputs": inputs, "gradients": [each.grad for each in inputs]},
        "strides": [[b for a, b in zip(each.shape, each.stride(), strict=True) if a > 1] for each in results],
        "sharing": [storages.index(each) for each in storages],
    }


def assert_as_eager(function, *calls, tolerance=None, **options):
    """Each call is a tuple of arguments, and all go to one compiled function."""
    compiled = fuse(function, **options)
    for arguments in calls:
        got, expected = observe(compiled, arguments), observe(function, arguments)
        torch.testing.assert_close(
            got.pop("values"), expected.pop("values"), equal_nan=True, rtol=tolerance, atol=tolerance
        )
        assert got == expected
