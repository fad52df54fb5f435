import pytest
import torch

from rounding import Judge


def judge(function, x):
    return Judge([function(x)], lambda: [function(x.double())], x.dtype)


@pytest.mark.parametrize(("dtype", "factor"), [(torch.float32, 1.00005), (torch.bfloat16, 1.03)])
def test_a_large_element_does_not_excuse_a_small_one(dtype, factor):
    x = torch.tensor([0.5, 30.0], dtype=dtype)
    assert not judge(torch.exp, x).faults([x.exp()])
    assert judge(torch.exp, x).faults([x.exp() * torch.tensor([factor, 1], dtype=dtype)])


def test_only_an_element_whose_terms_cancel_may_be_further_off():
    def function(x):
        return x.sqrt() * x.sqrt() - x

    x = torch.tensor([2.0, 3.0, 5.0, 7.0, 11.0, 4.0], dtype=torch.bfloat16)
    worst = function(x).abs().max()
    assert not judge(function, x).faults([function(x).abs()])
    assert judge(function, x).faults([function(x).where(x != 4, worst)])
