"""Pooling, interpolation, padding and `unfold`, with their gradients, at small and wide windows."""

import math

import pytest
import torch
import torch.nn.functional as F

from comparing import assert_as_eager, fuse, observe
from surefuse._torch import translation

POOLS = {
    "max": lambda x: F.max_pool2d(x.relu(), 3, 2, 1),
    "max with indices": lambda x: F.max_pool2d(x, (2, 3), (3, 1), 1, 2, True, return_indices=True),
    "separable max": lambda x: F.max_pool2d(x, 9, 1, 4, return_indices=True),
    "wide max": lambda x: F.max_pool2d(x, (29, 31), (1, 2), (9, 14), return_indices=True),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, True, count_include_pad=False),
    "separable average": lambda x: F.avg_pool2d(x, 7, 1),
    "wide average": lambda x: F.avg_pool2d(x, (2, 30), 1),
    "moving average": lambda x: F.avg_pool1d(x.flatten(2), 251, 1, 100),
    "strided moving average": lambda x: F.avg_pool1d(x.flatten(2), 101, 3, 50, True),
    "average of long runs": lambda x: (
        F.avg_pool1d(x.flatten(2), 61, 30) + F.avg_pool1d(x.flatten(2), 61, 6)[..., :11]
    ),
    "adaptive average": lambda x: F.adaptive_avg_pool2d(x, (5, 70)),
    "adaptive max": lambda x: F.adaptive_max_pool2d(x, (5, 7), return_indices=True),
}
INTERPOLATIONS = {
    "nearest by 2": lambda x: F.interpolate(x, scale_factor=2),
    "nearest": lambda x: F.interpolate(x, size=(31, 9)),
    "nearest-exact": lambda x: F.interpolate(x, scale_factor=(1.7, 0.6), mode="nearest-exact"),
    "bilinear by 2 and 4": lambda x: F.interpolate(x, scale_factor=(2.0, 4.0), mode="bilinear"),
    "bilinear to twice the size": lambda x: F.interpolate(x, size=(24, 64), mode="bilinear"),
    "bilinear with corners": lambda x: F.interpolate(x, size=(12, 50), mode="bilinear", align_corners=True),
    "bilinear from far fewer": lambda x: F.interpolate(x[..., :2, :1], size=(40, 21), mode="bilinear"),
    "bilinear by half": lambda x: F.interpolate(x, scale_factor=0.5, mode="bilinear"),
    "bicubic by 2": lambda x: F.interpolate(x, scale_factor=2.0, mode="bicubic"),
    "bicubic": lambda x: F.interpolate(x, size=(7, 45), mode="bicubic"),
}
MOVES = {
    "reflection": lambda x: F.pad(x, (3, 1, 2, 2), "reflect"),
    "wide_replication": lambda x: F.pad(x, (2, 9, 0, 1), "replicate"),
    "replication": lambda x: F.pad(x, (3, -1, 2, 2), "replicate"),
    "roll": lambda x: x.roll((3, -5), (2, 3)),
    "unfold": lambda x: x.unfold(3, 10, 4) * 2,
    "wide unfold": lambda x: x.unfold(3, 29, 1) * 2,
    "patches": lambda x: F.unfold(x, (3, 2), (1, 2), 1, 2),
}
PROGRAMS = POOLS | INTERPOLATIONS | MOVES


def image(device, layout=torch.contiguous_format, batch=2, dtype=torch.float32):
    x = torch.randn(batch, 8, 12, 32, device=device, dtype=dtype)
    return x.contiguous(memory_format=layout).requires_grad_()


def values(function, x):
    seen = observe(function, [x])["values"]
    return [each.detach() for each in (*seen["results"], *seen["gradients"])]


@pytest.mark.parametrize("name", PROGRAMS)
def test_gives_eager_values_and_the_same_bits_in_any_layout_and_at_dynamic_sizes(name, device):
    x = image(device)
    got = values(fuse(PROGRAMS[name]), x)
    # On the CPU, since a GPU's eager gradient of average pooling is wrong in some releases.
    expected = values(PROGRAMS[name], x.detach().cpu().requires_grad_())
    torch.testing.assert_close(got, expected, check_device=False, rtol=1e-5, atol=2e-5)
    for dynamic in (False, True):
        torch.compiler.reset()
        other = x.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
        torch.testing.assert_close(values(fuse(PROGRAMS[name], dynamic), other), got, rtol=0, atol=0)


@pytest.mark.parametrize("name", [name for name in POOLS if "max" in name and name != "max"])
def test_ties_and_nans_choose_the_element_that_eager_chooses(name, device):
    choices = torch.tensor([-math.inf] * 500 + [0.0, 1.0] * 20 + [math.nan], device=device)
    x = choices[torch.randint(len(choices), (2, 8, 12, 32), device=device)]
    x[0, 0] = -math.inf
    assert_as_eager(POOLS[name], (x.requires_grad_(),), tolerance=1e-5)


def test_max_pooling_saves_a_byte_for_each_result(device):
    x, saved = image(device), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        y = fuse(lambda x: F.max_pool2d(x.sin().detach() + x, 3, 2, 1))(x)
    assert [(each.dtype, each.shape) for each in saved] == [(torch.uint8, y.shape)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_interpolating_to_the_same_size_keeps_infinities_apart(dynamic, device):
    x = image(device).detach().masked_fill(torch.rand(12, 32, device=device) < 0.3, -math.inf)
    assert torch.equal(fuse(lambda x: F.interpolate(x, (12, 32), mode="bilinear"), dynamic)(x), x)


@pytest.mark.parametrize(
    ("mode", "scales"),
    [("bicubic", (1.05, 1.5)), ("bilinear", (1.05, 1.5)), ("nearest", 1.02), ("nearest", 2.02)],
)
def test_a_scale_that_rounds_to_a_whole_factor_means_what_it_does_in_eager(mode, scales, device):
    x = torch.randn(2, 3, 12, 32, device=device, requires_grad=True)
    calls = [(x,), (F.pad(x.detach(), (0, 40, 0, 60)).requires_grad_(),)]
    assert_as_eager(
        lambda x: F.interpolate(x, scale_factor=scales, mode=mode), *calls, strict=False, tolerance=1e-4
    )


@pytest.mark.filterwarnings("ignore:.*is deprecated")
@pytest.mark.parametrize("function", [F.interpolate, F.upsample, F.upsample_nearest])
def test_so_does_that_of_bytes_and_of_the_older_functions(function, device):
    x = torch.randint(256, (2, 3, 12, 16), device=device, dtype=torch.uint8)
    assert_as_eager(lambda x: function(x, scale_factor=2.05), (x,), strict=False)


@pytest.mark.parametrize("name", ["max", "adaptive average", "bilinear by 2 and 4", "nearest", "reflection"])
def test_one_graph_serves_other_sizes(name, device):
    sizes = [(2, 5, 12, 32), (3, 4, 14, 38), (5, 6, 12, 34)]
    with torch._dynamo.config.patch(error_on_recompile=True):
        calls = [(torch.randn(each, device=device, requires_grad=True),) for each in sizes]
        assert_as_eager(PROGRAMS[name], *calls, dynamic=True, tolerance=1e-4)


def test_interpolation_under_a_transform_is_left_to_pytorchs_parts(device):
    def slope(x):
        return torch.func.grad(lambda x: F.interpolate(x, scale_factor=2.0, mode="bilinear").square().sum())(
            x
        )

    assert_as_eager(slope, (image(device).detach(),), strict=False, tolerance=1e-5)


@pytest.mark.parametrize("name", ["max", "separable max", "bilinear with corners", "nearest-exact"])
def test_our_own_operators_run_in_pytorch_if_their_graph_is_left_to_it(name, device, monkeypatch):
    monkeypatch.setattr(translation, "translate", lambda *arguments: 1 / 0)
    with pytest.warns(UserWarning, match="leaves a whole graph"):
        assert_as_eager(PROGRAMS[name], (image(device),), strict=False, tolerance=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_interpolation_has_eagers_dtype_under_autocast(dtype, device):
    function, x = INTERPOLATIONS["bilinear by 2 and 4"], image(device, dtype=dtype).detach()
    with torch.autocast(device):
        torch.testing.assert_close(fuse(function)(x), function(x))


@pytest.mark.parametrize("name", ["max", "adaptive average", "bilinear with corners", "reflection"])
def test_an_empty_batch(name, device):
    torch.testing.assert_close(
        *(values(f, image(device, batch=0)) for f in (fuse(PROGRAMS[name]), PROGRAMS[name]))
    )


@pytest.mark.parametrize(
    "windows",
    [lambda x: x.unfold(1, 3, 1), lambda x: x.as_strided([5, 4], [2, 1]), lambda x: x[:, :1].expand(3, 4)],
    ids=["unfold", "as_strided", "expand"],
)
def test_a_result_that_overlaps_itself_gets_all_of_its_gradient(windows, device):
    x = torch.randn(3, 8, device=device, requires_grad=True)
    assert_as_eager(lambda x: windows(x.sin()), (x,))


@pytest.mark.parametrize(
    ("name", "source", "target", "options"),
    [
        ("upsample_bilinear2d", (5, 8), (20, 32), (False,)),
        ("upsample_bilinear2d", (5, 8), (7, 12), (False, 1.5, 1.5)),
        ("upsample_bicubic2d", (9, 8), (4, 19), (True, None, None)),
        ("upsample_linear1d", (9,), (18,), (False, 2.0)),
        ("upsample_trilinear3d", (2, 3, 4), (5, 3, 9), (True,)),
        ("upsample_nearest2d", (5, 8), (10, 16), (2.0, 2.0)),
        ("upsample_nearest3d", (2, 3, 4), (4, 3, 9), ()),
        ("_upsample_nearest_exact1d", (9,), (4,), ()),
    ],
)
def test_gradients_of_interpolation_that_are_called_by_name(device, name, source, target, options):
    operator = getattr(torch.ops.aten, f"{name}_backward")
    grad = torch.randn(2, 3, *target, device=device)
    channels_last = grad.movedim(1, -1).contiguous().movedim(-1, 1)
    assert_as_eager(
        lambda grad: operator(grad, target, (2, 3, *source), *options),
        [grad],
        [channels_last],
        tolerance=1e-5,
    )
