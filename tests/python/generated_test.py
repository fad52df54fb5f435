"""Generated programs give eager's values, and the same bits however they are run. `--programs` widens it."""

import math
import random
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from comparing import new_report
from program_generator import BATCH, generate
from rounding import describe

aten = torch.ops.aten

TRIALS = 6
ELEMENTS_IN_LARGE_BATCH = 2**21
# Programs take it in order to be cut.
LEFT_TO_PYTORCH = "aten.kthvalue"
ROUNDED_BY_US = {
    *(aten.div, aten.sqrt, aten.rsqrt, aten.reciprocal, aten.log, aten.pow, aten.sin, aten.exp, aten.tanh),
    *(aten.sigmoid, aten.erf, aten.gelu, aten.silu, aten.softplus, aten.addcmul, aten.lerp, aten.sum),
    *(
        aten.mean,
        aten.var,
        aten.cumsum,
        aten.logcumsumexp,
        aten.scatter_add,
        aten._softmax,
        aten._log_softmax,
        aten.logsumexp,
        aten.avg_pool2d,
    ),
    *(aten.native_layer_norm, aten.native_group_norm, aten.native_batch_norm, aten._fused_rms_norm),
}


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("programs").split(":"))))


class Jitter(TorchDispatchMode):
    """Moves what goes into and comes out of each operator that rounds, about as far as rounding can."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        rounds = operator.overloadpacket in ROUNDED_BY_US or "alpha" in kwargs
        in_backward = torch._C._current_graph_task_id() >= 0 and operator.overloadpacket not in self.DECISIONS
        if operator.is_view or operator._schema.is_mutable or not (rounds or in_backward):
            return operator(*args, **kwargs)
        if rounds or "norm" in operator.__name__ or "softmax" in operator.__name__:
            args = tree_map_only(torch.Tensor, lambda x: x if x.itemsize == 2 else self._move(x), args)
        return tree_map_only(torch.Tensor, self._move, operator(*args, **kwargs))

    DECISIONS = (aten._to_copy, aten.clone)

    @staticmethod
    def _move(x):
        if not x.is_floating_point():
            return x
        # A function of 16 bits is computed in f32 and rounded once. A wider one may be several steps off.
        steps = 1 if x.itemsize == 2 else 4
        noise = torch.empty_like(x, dtype=torch.float64).uniform_(-steps, steps) * torch.finfo(x.dtype).eps
        return (x * (1 + noise)).to(x.dtype)


class RoundedOnce(TorchFunctionMode):
    """Computes each norm, scan and approximate GELU in f64.

    In eager a norm's terms may cancel after they are rounded, and so may `1 + tanh`. A GPU keeps a running
    sum in 16 bits.
    """

    NORMS = (F.layer_norm, F.rms_norm, F.group_norm, F.instance_norm)
    SCANS = (torch.Tensor.cumsum, torch.Tensor.logcumsumexp)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is F.gelu and kwargs == {"approximate": "tanh"}:
            x = args[0].double()
            return (x * (math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)).sigmoid()).to(args[0].dtype)
        if function not in (*self.NORMS, *self.SCANS) or not args[0].is_floating_point():
            return function(*args, **(kwargs or {}))
        wide_args, wide_kwargs = tree_map_only(torch.Tensor, torch.Tensor.double, (args, kwargs or {}))
        return function(*wide_args, **wide_kwargs).to(args[0].dtype)


def scattered(x, chance):
    """The same values in another order of axes, perhaps with gaps, at an odd address."""
    order = chance.sample(range(x.ndim), x.ndim)
    step = chance.choice([1, 1, 2])
    memory = x.new_zeros(x.numel() * step + 1)[chance.randint(0, 1) :][: x.numel() * step : step]
    return memory.view([x.shape[axis] for axis in order]).permute(*map(order.index, range(x.ndim))).copy_(x)


def run(function, program, device, rows, gradients=True, place=lambda x: x):
    """By name: the results, the inputs afterwards, and their gradients. `rows` are positions in the batch."""
    given = {name: x[rows] for name, x in program.rows.items()} | program.weights
    inputs = {
        name: place(x.detach().to(device, copy=True)).requires_grad_(x.requires_grad and gradients)
        for name, x in given.items()
    }
    with torch.set_grad_enabled(gradients):
        results = dict(zip(program.results, function(*inputs.values()), strict=True))
    roots = [x for x in results.values() if x.requires_grad]
    ramps = [torch.arange(BATCH * x[0].numel(), device=device).cos().view(BATCH, *x.shape[1:]) for x in roots]
    torch.autograd.backward(roots, [ramp[rows].to(x.dtype) for ramp, x in zip(ramps, roots, strict=True)])
    slopes = {f"{name}.grad": x.grad for name, x in inputs.items() if x.grad is not None}
    return {name: x.detach() for name, x in (results | inputs | slopes).items()}


def differences_from_eager(got, program, device, rows):
    expected = run(program.function(), program, device, rows)
    if got.keys() != expected.keys():
        # AOTAutograd gives zeros for a gradient that eager leaves as None.
        extra = {name for name in got.keys() - expected.keys() if got[name].any()}
        yield from (f"{name} is in one run only" for name in extra | (expected.keys() - got.keys()))
        expected = {name: x for name, x in expected.items() if name in got}
    with Jitter():
        trials = [run(program.function(), program, device, rows) for _ in range(TRIALS)]
    with RoundedOnce():
        exact = run(program.function(), program, device, rows)
    for name, wanted in expected.items():
        if (got[name].dtype, got[name].shape) != (wanted.dtype, wanted.shape):
            yield f"{name} has {got[name].dtype} and {got[name].shape}, not {wanted.dtype} and {wanted.shape}"
            continue
        errors = torch.stack([trial[name].double() - wanted.double() for trial in trials]).abs()
        # A few trials can miss how far one element moves, so all may move as far as a typical one.
        allowed = 8 * errors.amax(0).clamp(min=errors.square().mean().sqrt())
        near_eager, near_exact = (
            (got[name].double() - x.double()).abs() <= allowed for x in (wanted, exact[name])
        )
        wrong = ~(near_eager | near_exact)
        if fault := describe(wrong, got=got[name], eager=wanted, exact=exact[name], allowed=allowed):
            yield f"{name}: {fault}"


def changes_of_bits(got, first, rows):
    for name, x in got.items():
        if name.startswith("w"):  # a weight has no rows, and its gradient is a sum over the batch
            continue
        wanted = first[name][rows]
        if fault := describe((x != wanted) | (x.signbit() != wanted.signbit()), got=x, before=wanted):
            yield f"{name}: {fault}"


def faults_of(program, seed, device, backend):
    def compiled(program, dynamic):
        return torch.compile(program.function(), backend=backend, dynamic=dynamic)

    chance, all_rows = random.Random(seed), list(range(BATCH))
    first = run(compiled(program, False), program, device, all_rows)
    yield from (f"against eager, {each}" for each in differences_from_eager(first, program, device, all_rows))

    alone, row = replace(program.with_other_breaks(), results=program.results[:1]), [chance.randrange(BATCH)]
    got = run(compiled(alone, False), alone, device, row, gradients=False)
    yield from (f"for one row without gradients, {each}" for each in changes_of_bits(got, first, row))

    is_dynamic = chance.random() < 0.6
    largest = max(x[0].numel() for x in first.values() if x.ndim)
    count = chance.choice([37, ELEMENTS_IN_LARGE_BATCH // largest + 5])
    rows = [position % BATCH for position in range(min(count, 50000))]
    got = run(compiled(program, is_dynamic), program, device, rows, place=lambda x: scattered(x, chance))
    how = f"for {len(rows)} rows at other strides, with dynamic={is_dynamic}"
    yield from (f"{how}, {each}" for each in changes_of_bits(got, first, rows))


def test_a_generated_program(seed, device):
    program = generate(seed)
    print(program)
    with new_report() as report:
        try:
            faults = list(faults_of(program, seed, device, "surefuse"))
        except Exception:
            torch.compiler.reset()
            try:
                list(faults_of(program, seed, device, "aot_eager"))
            except Exception as error:
                pytest.skip(f"PyTorch cannot compile it either: {error!r:.200}")
            raise
    faults += [str(each) for each in report().fallbacks if not each.operator.startswith(LEFT_TO_PYTORCH)]
    assert not faults, "\n".join(faults)
