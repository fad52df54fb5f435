"""Tensors that no kernel can address as they are."""

import numpy as np
import pytest
import torch

import surefuse


def ramp(count, device="cpu"):
    return torch.arange(count, device=device) - 3.5


def misaligned(device):
    if device != "cpu":
        pytest.skip("eager cannot read it either")
    return torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1).copy_(ramp(8))


def negated(device):
    return torch.complex(ramp(8, device), ramp(8, device) * 3).conj().imag


def windows(device):
    return ramp(8, device).unfold(0, 3, 1)


def without_memory(device):
    return torch._efficientzerotensor(8, device=device)


def read(x):
    return x * 2 + 1


def add(x):
    x.add_(3)
    return x * 2


def clamp(x):
    x.clamp_(min=0)
    return x.sum(-1)


def clear_first(x):
    x[0].zero_()


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (read, misaligned),
        (read, negated),
        (read, without_memory),
        (read, lambda device: without_memory(device)[2:]),
        (add, misaligned),
        (add, negated),
        (clamp, windows),
        (clamp, lambda device: negated(device).unfold(0, 3, 1)),
        (clear_first, windows),
    ],
)
def test_the_backend_agrees_with_eager(function, make, device):
    compiled = torch.compile(function, backend="surefuse", options={"strict": True})
    ours, theirs = make(device), make(device)
    for _ in range(2):
        torch.testing.assert_close([compiled(ours), ours + 1], [function(theirs), theirs + 1])


def test_one_graph_takes_aligned_and_misaligned_tensors():
    compiled = torch.compile(add, backend="surefuse", options={"strict": True})
    for x in (ramp(8), misaligned("cpu"), ramp(8), misaligned("cpu")):
        assert compiled(x).tolist() == ((ramp(8) + 3) * 2).tolist()
        assert x.tolist() == (ramp(8) + 3).tolist()


def test_misaligned_weights_get_their_gradient():
    w = torch.nn.Parameter(misaligned("cpu"))
    torch.compile(lambda w: (w * w).sum(), backend="surefuse", options={"strict": True})(w).backward()
    torch.testing.assert_close(w.grad, ramp(8) * 2)


@pytest.mark.parametrize("make", [misaligned, negated, without_memory])
def test_jit_reads_them(make, device):
    function = surefuse.jit(read)
    for x in (ramp(8, device), make(device), make(device)):
        assert function(x).tolist() == read(x).tolist()


def test_jit_reads_misaligned_arrays():
    records = np.zeros(8, [("tag", "u1"), ("value", "f4")])
    records["value"] = ramp(8).numpy()
    function = surefuse.jit(read)
    for x in (records["value"], misaligned("cpu").numpy()):
        np.testing.assert_array_equal(function(x), read(x))
