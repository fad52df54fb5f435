"""Values at the edge of an operator's domain: it gives what eager gives, and raises where eager raises."""

import itertools
from math import inf, nan

import numpy
import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch.nn import functional

from comparing import assert_as_eager, fuse, new_report

aten = torch.ops.aten


def first(x):
    return x.new_zeros(1, dtype=torch.int64)


# Each takes a tensor and a number.
OPERATORS = {
    "clamp_below": lambda x, number: x.clamp(min=number),
    "clamp_max": lambda x, number: x.clamp_max(number),
    "masked_fill": lambda x, number: x.masked_fill(x > 0, number),
    "full_like": torch.full_like,
    "where": lambda x, number: torch.where(x > 0, x, number),
    "alpha": lambda x, number: x.add(x, alpha=number),
    "pow": torch.pow,
    "clamp": lambda x, number: x.clamp(1, number),
    "hardtanh": lambda x, number: aten.hardtanh(x, 0, abs(number)),
    "threshold": lambda x, number: functional.threshold(x, number, 7),
    "threshold_value": lambda x, number: functional.threshold(x, 1, number),
    "fill": lambda x, number: x.clone().fill_(number),
    "pad": lambda x, number: functional.pad(x, (1, 0), value=number),
    "index_fill": lambda x, number: x.index_fill(0, first(x), number),
    "scatter": lambda x, number: x.scatter(0, first(x), number),
    "index_add": lambda x, number: x.index_add(0, first(x), x[1:2], alpha=number),
    "addcmul": lambda x, number: x.addcmul(x, x, value=number),
    "sub_alpha": lambda x, number: x.sub(x, alpha=number),
    "add": torch.add,
    "mul": torch.mul,
    "less": torch.lt,
    "equal": torch.eq,
}
QUICK = ("clamp_below", "clamp_max", "masked_fill", "where", "alpha")
operators = pytest.mark.parametrize(
    "operator",
    [
        pytest.param(f, id=name, marks=[] if name in QUICK else [pytest.mark.thorough])
        for name, f in OPERATORS.items()
    ],
)


def assert_raises_when_run(function, *arguments):
    with pytest.raises((RuntimeError, IndexError)) as raised:
        function(*arguments)
    assert not isinstance(raised.value, BackendCompilerFailed)


def assert_same_outcome(compiled, function, *arguments):
    """Gives whether both raised."""
    try:
        expected = function(*arguments)
    except (RuntimeError, IndexError):
        assert_raises_when_run(compiled, *arguments)
        return True
    torch.testing.assert_close(compiled(*arguments), expected, equal_nan=True)
    return False


@operators
@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [(torch.uint8, (-1, 256)), (torch.int8, (-200,)), (torch.float16, (-1e9, 7e4))],
    ids=str,
)
def test_a_constant_outside_the_dtype(operator, dtype, numbers, device):
    x = torch.tensor([0, 1, 100], dtype=dtype, device=device)
    compiled = fuse(lambda x, number: operator(x, number), dynamic=False)
    for number in numbers:
        assert_same_outcome(compiled, operator, x, number)


@operators
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16], ids=str)
def test_a_changing_number_outside_the_dtype(operator, dtype):
    """Only on the CPU: on a GPU the error would end the process's use of CUDA."""
    x = torch.tensor([0, 1, 100], dtype=dtype)
    compiled = fuse(lambda x, number: operator(x, number), dynamic=True)
    for number in (7, -1, 255, 256, -300, 70_000):
        assert_same_outcome(compiled, operator, x, number)


def test_a_number_that_eager_accepts_is_not_left_to_pytorch(device):
    def function(x, bytes_):
        return x.masked_fill(x > 0, -inf), torch.full_like(x, 65504), x * 1e5, torch.full_like(bytes_, -1)

    with new_report() as report:
        assert_as_eager(function, (torch.ones(3, device=device).half(), torch.ones(3, device=device).byte()))
    assert sum(len(region.operators) for region in report().regions) == 5


def test_a_tensor_that_fills_must_fit():
    def function(x, value):
        return x.masked_fill(x > 0, value)

    compiled = fuse(function)
    for value in (3.0, -1e9, -inf, nan):
        assert_same_outcome(compiled, function, torch.ones(3).half(), torch.tensor(value))


def test_a_number_past_int64(device):
    def function(x):
        return x * 0x9E3779B97F4A7C15, x ^ (2**64 - 1), x / 2**63, x.float() < 2**63

    assert_as_eager(function, (torch.arange(5, device=device),))


def test_a_fraction_is_cut_off_for_integers(device):
    def function(x):
        return functional.hardtanh(x, -1.5, 2.5), functional.threshold(x, -1.5, 2.5), torch.full_like(x, 2.7)

    assert_as_eager(function, (torch.arange(-4, 5, device=device),))


def test_clamp_with_a_nan_bound(device):
    def function(x):
        return x.clamp(min=nan), x.clamp(max=nan), x.clamp(nan, 1), x.clamp(0, nan), x.clamp_min(nan)

    assert_as_eager(function, (torch.tensor([-inf, 0.5, 2, nan], device=device),))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_elements_at_a_rounded_bound(dtype, device):
    def function(x):
        results = []
        for bound in (0.3, 0.7, 0.1):
            results += [functional.softshrink(x, bound), functional.hardshrink(x, bound)]
            results += [functional.threshold(x, bound, 5), x > bound]
            results += [aten.softshrink_backward(x, x, bound), aten.threshold_backward(x, x, bound)]
            results += [aten.hardtanh_backward(x, x, -bound, bound), aten.hardtanh_backward(x, x, bound, 9)]
        return torch.stack(results)

    x = torch.tensor([0.3, -0.3, 0.7, -0.7, 0.1, -0.1, 1], dtype=dtype, device=device)
    assert_as_eager(function, (x,), tolerance=0)


def test_the_gradient_at_a_nan(device):
    def function(grad, x):
        flat = aten.softshrink_backward(grad, x, 0.5), aten.hardtanh_backward(grad, x, 0, 1)
        curved = aten.elu_backward(grad, 1, 1, 1, False, x), aten.hardswish_backward(grad, x)
        return *flat, *curved, aten.logit_backward(grad, x, 0.1)

    assert_as_eager(function, (torch.ones(64, device=device), torch.full((64,), nan, device=device)))


def test_a_power_of_a_half_is_not_always_a_root(device):
    x = torch.tensor([-inf, -0.0, 4], device=device)
    assert_as_eager(lambda x: [each**power for each in (x, x.half()) for power in (0.5, -0.5)], (x,))


def test_logarithms_of_rounded_numbers(device):
    def function(x):
        return x.logit(1e-3), torch.xlogy(x * 100, 1.003), aten.logit_backward(x, x, 1e-3)

    assert_as_eager(function, (torch.tensor([0, 0.25, 1], dtype=torch.bfloat16, device=device),))


@pytest.mark.parametrize("math", ["default", "portable"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_bits_do_not_depend_on_whether_a_number_changes(dtype, math, device):
    def function(x, real, whole):
        return (
            x + real,
            real - x,
            real * x,
            x / real,
            x.clamp_min(real),
            x > real,
            x**whole,
            x.add(x, alpha=whole),
        )

    x = torch.cat([torch.randn(254, device=device) * 3, torch.tensor([-inf, -0.0], device=device)]).to(dtype)
    dynamic = fuse(lambda *arguments: function(*arguments), dynamic=True, math=math)
    for numbers in ((0.73, 3), (1.003, -2)):
        static = fuse(function, dynamic=False, math=math)
        torch.testing.assert_close(dynamic(x, *numbers), static(x, *numbers), rtol=0, atol=0, equal_nan=True)


def test_a_scalar_tensor_is_rounded_by_its_device(device):
    def function(x, *scalars):
        return [result for each in scalars for result in (x + each, each - x, x * each, each * x)]

    x = torch.randn(200, device=device).bfloat16()
    assert_as_eager(function, (x, torch.tensor(0.73), torch.tensor(0.73, device=device)), tolerance=0)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_overflow_of_fp8(dtype, device):
    def function(x):
        sources = x, x.bfloat16(), x.double(), x.nan_to_num(0, 0, 0).int()
        copied = torch.empty_like(x, dtype=dtype).copy_(x)
        return [each.float() for each in (copied, *(source.to(dtype) for source in sources))]

    x = torch.tensor([1, 448, 464, 465, 480, -1e4, 61439, 61440, inf, -inf, nan], device=device)
    assert_as_eager(function, (x,), tolerance=0)


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 3), ((1, 2), 3)], ids=str)
def test_pooling_with_a_window_of_one(size, stride, device):
    def function(x):
        values, indices = functional.max_pool2d(x, size, stride, ceil_mode=True, return_indices=True)
        volume = functional.max_pool3d(x, 1, stride)
        return values, indices, volume, functional.avg_pool2d(x, size, stride, ceil_mode=True)

    assert_as_eager(function, (torch.randn(2, 2, 6, 8, device=device, requires_grad=True),))


DIVISIONS = {
    "floor": torch.floor_divide,
    "trunc": lambda a, b: a.div(b, rounding_mode="trunc"),
    "remainder": torch.remainder,
    "fmod": torch.fmod,
}


@pytest.mark.parametrize("divide", DIVISIONS.values(), ids=DIVISIONS)
def test_an_integer_divided_by_zero_raises_on_the_cpu(divide):
    x = torch.tensor([7, -7, 0], dtype=torch.int8)
    compiled = fuse(lambda a, b: divide(a, b), math="portable")
    for divisor in (x + 1, x, 0, 3, 256, 0):
        assert_same_outcome(compiled, divide, x, divisor)


BY_CLASS = {
    "nll_loss": functional.nll_loss,
    "cross_entropy": lambda x, target: functional.cross_entropy(
        x, target, x[0].detach().abs(), label_smoothing=0.1
    ),
    "multi_margin": functional.multi_margin_loss,
    "multilabel_margin": lambda x, target: functional.multilabel_margin_loss(
        x, target.expand(x.shape[::-1]).T
    ),
    "one_hot": lambda x, target: functional.one_hot(target, x.shape[1]),
}


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("function", BY_CLASS.values(), ids=BY_CLASS)
def test_a_class_out_of_range_raises(function, classes):
    x, compiled = torch.randn(2, classes, requires_grad=True), fuse(function)
    raised = [
        assert_same_outcome(compiled, function, x, torch.tensor([0, each])) for each in (0, classes, -2, -1)
    ]
    assert raised[:3] == [False, True, True]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_list_of_labels_ends_at_its_first_minus_one(dynamic, device):
    def function(x, labels):
        losses = [functional.multilabel_margin_loss(x, labels, reduction=each) for each in ("none", "mean")]
        return *losses, functional.multilabel_margin_loss(x[0], labels[0], reduction="sum")

    labels = torch.tensor([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, 0]], device=device)
    assert_as_eager(function, (torch.randn(3, 4, device=device, requires_grad=True), labels), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_one_hot_is_one_region(dynamic, device):
    def function(x, classes):
        return x * functional.one_hot(classes, num_classes=x.shape[1]) + functional.one_hot(classes[0], 4)

    with new_report() as report:
        assert_as_eager(
            function,
            (torch.randn(3, 4, device=device), torch.tensor([3, 0, 1], device=device)),
            dynamic=dynamic,
        )
    assert len(report().regions) == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_gradient_of_shrinking_at_a_rounded_bound(dynamic, device):
    x = torch.tensor([0.3, -0.3, 1], dtype=torch.bfloat16, device=device, requires_grad=True)
    assert_as_eager(
        lambda x: (functional.softshrink(x, 0.3), functional.hardshrink(x, 0.3)),
        (x,),
        dynamic=dynamic,
        tolerance=0,
    )


def test_binary_cross_entropy_takes_only_probabilities():
    compiled = fuse(functional.binary_cross_entropy)
    for pair in itertools.product((0.0, 0.3, 1.0, -0.1, 1.1, nan), repeat=2):
        assert_same_outcome(
            compiled, functional.binary_cross_entropy, *(torch.tensor([0.5, p]) for p in pair)
        )


@pytest.mark.parametrize(
    "draw", [torch.bernoulli, lambda p: torch.empty(2).bernoulli_(p)], ids=["new", "in place"]
)
def test_bernoulli_takes_only_probabilities(draw):
    compiled = fuse(lambda p: draw(p))
    for p in (1.0, 1.5, -0.5, nan):
        assert_same_outcome(compiled, draw, torch.tensor([0.0, p]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clone().bernoulli_(1.5),
        lambda x: functional.celu(x, 0.0),
        lambda x: functional.smooth_l1_loss(x, x, beta=-1.0),
        lambda x: x.long() ** -1,
        lambda x: x + torch.linspace(0, 300, 3, dtype=torch.uint8, device=x.device),
    ],
    ids=["bernoulli", "celu", "smooth_l1", "pow", "linspace"],
)
def test_a_constant_outside_the_domain_raises(function, device):
    x = torch.ones(3, device=device)
    assert_raises_when_run(function, x)
    assert_raises_when_run(fuse(function), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_updates_in_place_with_a_factor(dtype, device):
    def function(x, y, a):
        return x.addcmul_(a, a, value=3), y.addcdiv_(a, a + 1, value=0.5) if a.is_floating_point() else y

    assert_as_eager(function, tuple(torch.arange(n, n + 4, device=device).to(dtype) for n in (1, 5, 9)))


OPTIMIZERS = "Adadelta Adafactor Adagrad Adam Adamax ASGD NAdam RAdam RMSprop Rprop SGD"


@pytest.mark.parametrize(
    "name", ["AdamW", *(pytest.param(each, marks=pytest.mark.thorough) for each in OPTIMIZERS.split())]
)
def test_an_optimizer_that_takes_one_tensor_at_a_time(name, device):
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0, device=device).view(2, 3).cos()) for _ in "ab")
    compiled, eager = (
        getattr(torch.optim, name)([each], lr=0.1, foreach=False).step for each in (ours, theirs)
    )
    compiled = torch.compile(compiled, backend="surefuse", options={"strict": True})
    for _ in range(2):
        ours.grad = torch.randn_like(ours)
        theirs.grad = ours.grad.clone()
        compiled()
        eager()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_fmod_is_exact_for_small_and_huge_quotients(dtype, device):
    info = torch.finfo(dtype)
    divisors = torch.randn(64, 256, dtype=dtype)
    # Whole rows take one path: near multiples, where a quotient rounds up, of each magnitude.
    multiples = (torch.rand(64, 256, dtype=dtype) * 2.0 ** torch.arange(64)[:, None]).floor() * divisors
    near = torch.cat([multiples, multiples.nextafter(torch.zeros_like(multiples))])
    edges = torch.tensor([0.0, -0.0, 1, -3, info.tiny / 8, info.max, inf, -inf, nan], dtype=dtype)
    pairs = torch.cartesian_prod(edges, edges).repeat_interleave(16, 0)
    a, b = torch.cat([near.flatten(), pairs[:, 0]]), torch.cat([divisors.repeat(2, 1).flatten(), pairs[:, 1]])
    with numpy.errstate(invalid="ignore"):
        expected = torch.from_numpy(numpy.fmod(a.numpy(), b.numpy()))
    got = fuse(torch.fmod)(a.to(device), b.to(device)).cpu()
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(got.nan_to_num().signbit(), expected.nan_to_num().signbit())
