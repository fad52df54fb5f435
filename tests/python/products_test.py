"""Matrix products under `torch.compile`. Without a GPU, their tiled kernels run in the simulator."""

import pytest
import torch
from torch.nn import functional

from comparing import assert_as_eager, fuse, needs_gpu, new_report


def small_integers(*shape, device, dtype=torch.bfloat16):
    """Their products are exact in any order."""
    return torch.randint(-2, 3, shape, device=device).to(dtype)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (functional.linear, [(2, 5, 24), (16, 24), (16,)]),
        (lambda x, a, b: torch.baddbmm(x, a, b, beta=2, alpha=-0.5), [(7, 9), (3, 7, 12), (3, 12, 9)]),
        (lambda x, a, b: torch.addmm(x * torch.nan, a, b, beta=0), [(8,), (4, 16), (16, 8)]),
        (torch.addbmm, [(4, 8), (2, 4, 9), (2, 9, 8)]),
        (lambda x, a, v: torch.addmv(x, a, v) @ x, [(6,), (6, 20), (20,)]),
    ],
)
def test_products_are_eagers(tiled, function, shapes):
    arguments = [small_integers(*shape, device=tiled) for shape in shapes]
    with new_report() as report:
        assert_as_eager(function, arguments, tolerance=0, products="surefuse")
    assert not report().libraries


def test_gradients_are_eagers(tiled):
    shapes = [(20, 24), (19, 24), (19,)]
    arguments = [torch.randn(shape, device=tiled, requires_grad=True) for shape in shapes]
    assert_as_eager(lambda *each: functional.linear(*each).tanh(), arguments, products="surefuse")


def test_a_gated_layer_is_three_launches_and_keeps_a_rows_bits(tiled):
    def layer(x, scale, gate, up, down):
        h = functional.rms_norm(x, scale.shape, scale)
        return x + functional.linear(functional.silu(h @ gate.T) * (h @ up.T), down)

    shapes = [(70, 64), (64,), (96, 64), (96, 64), (64, 96)]
    x, *weights = (torch.randn(shape, device=tiled, dtype=torch.bfloat16) / 4 for shape in shapes)
    compiled = fuse(layer, products="surefuse")
    with new_report() as report:
        whole = compiled(x, *weights)
    assert [region.launches for region in report().regions] == [3]
    assert report().batch_invariant
    for rows in (slice(40, 41), slice(3, 20)):
        assert torch.equal(compiled(x[rows], *weights), whole[rows])
    trained = compiled(x, *(each.requires_grad_() for each in weights))
    assert torch.equal(trained, whole)


def by_groups(x, weights, ends):
    return torch._grouped_mm(x, weights.mT, ends)


@pytest.mark.parametrize("sizes", [[0, 150, 1, 0, 30, 0], [0, 0, 2, 0, 0, 1]], ids=["many rows", "few"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_row_of_a_grouped_product_has_the_bits_of_a_plain_one(tiled, sizes, dynamic):
    x, weights = (torch.randn(shape, device=tiled).bfloat16() for shape in [(sum(sizes), 40), (6, 24, 40)])
    ends = torch.tensor(sizes, device=tiled).cumsum(0).int()
    compiled = torch.compile(by_groups, backend="surefuse", dynamic=dynamic, options={"products": "surefuse"})
    with new_report() as report:
        result = compiled(x, weights, ends)
    assert report().batch_invariant
    everything = fuse(lambda x, weights: x @ weights.mT, products="surefuse")(x, weights)
    groups = torch.arange(6).repeat_interleave(torch.tensor(sizes))
    assert torch.equal(result, everything[groups, torch.arange(len(x))])
    assert not compiled(x, weights, ends.clamp(max=1))[1:].any()


def test_a_grouped_product_has_eagers_gradients(device):
    x, weights = (small_integers(*shape, device=device).requires_grad_() for shape in [(48, 16), (3, 8, 16)])
    ends = torch.tensor([16, 16, 48], device=device, dtype=torch.int32)
    assert_as_eager(by_groups, [x, weights, ends], products="surefuse")


@pytest.mark.parametrize("ends", [[5, 3, 8], [-1, 3, 8], [2, 3, 9]])
def test_bad_offsets_of_groups_are_an_error(ends):
    x, weights = (small_integers(*shape, device="cpu") for shape in [(8, 16), (3, 8, 16)])
    with pytest.raises(Exception, match="out of range"):
        fuse(by_groups, products="surefuse")(x, weights, torch.tensor(ends, dtype=torch.int32))


def test_a_librarys_product_is_reported(device):
    a = torch.randn(16, 16, device=device)
    with new_report() as report:
        fuse(lambda x: (x @ x).relu(), products="library")(a)
    assert [each.operator for each in report().libraries] == ["aten.mm.default"]
    assert not report().batch_invariant
    assert "Bits may depend on the batch:\n   1 x aten.mm.default" in str(report())


@needs_gpu
def test_forward_products_are_ours_by_default():
    a = torch.randn(64, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    with new_report() as report:
        fuse(lambda x: (x @ x).relu())(a).sum().backward()
    assert report().batch_invariant


@needs_gpu
def test_f32_is_tf32_only_where_pytorch_allows_it(monkeypatch):
    a = torch.full((32, 32), 1 + 2**-16, device="cuda")
    identity = torch.eye(32, device="cuda")
    compiled = fuse(torch.mm)
    assert torch.equal(compiled(a, identity), a)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert torch.equal(compiled(a, identity), torch.ones_like(a))


def test_an_unknown_choice_is_refused():
    with pytest.raises(Exception, match="products must be one of 'auto', 'surefuse', 'library', not 'ours'"):
        fuse(torch.mm, products="ours")(torch.ones(2, 2), torch.ones(2, 2))
