"""PyTorch's own samples (OpInfo) for the operators that Surefuse takes, and for their gradients.

Without --thorough, three samples each of a few. To keep compiling short, many samples share a graph.
"""

import functools
import itertools
import random
import warnings

import pytest
import torch
from torch._functorch.aot_autograd import aot_function
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from surefuse._devices import Numerics
from surefuse._torch import autograd, backend, rules

DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool]
QUICK = {
    "div.floor_rounding",
    "var_mean",
    "slice_scatter",
    "nn.functional.group_norm",
    "nn.functional.nll_loss",
}
# Their values are not specified, or depend on storage that a copy of the sample does not have.
LEFT_OUT = ("empty", "new_empty", "resize", "nn.functional.max_unpool", "as_strided", "jiterator")


def cases():
    for info, dtype in itertools.product(op_db, DTYPES):
        if not info.name.startswith(LEFT_OUT):
            is_quick = info.full_name in QUICK and dtype == torch.float32
            name = f"{info.full_name}-{str(dtype).removeprefix('torch.')}"
            yield pytest.param(info, dtype, id=name, marks=[] if is_quick else [pytest.mark.thorough])


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operators.add(operator)
        return operator(*args, **(kwargs or {}))


def is_ours(operator):
    packet = operator.overloadpacket
    is_decomposed = packet in rules.DECOMPOSED or operator in autograd.decompositions()
    return packet in rules.RULES or is_decomposed or "batch_norm" in packet.__name__


class Sample:
    """One call of an operator, as a function of its tensors. It gives the results, and then any gradients."""

    def __init__(self, info, sample):
        self.description = sample.summary()
        self._operator = info.op
        self._leaves, self._structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]

    def __call__(self, tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self._leaves]
        first, arguments, keywords = tree_unflatten(leaves, self._structure)
        return [
            each
            for each in tree_leaves(self._operator(first, *arguments, **keywords))
            if torch.is_tensor(each)
        ]

    def fresh_tensors(self, dtype=None):
        def fresh(tensor):
            copy = tensor.detach().to(
                dtype if dtype and tensor.is_floating_point() else tensor.dtype, copy=True
            )
            return copy.requires_grad_(tensor.requires_grad)

        return [fresh(tensor) for tensor in self.tensors]


def with_gradients(results, tensors):
    """For each sample, its results and then its inputs' gradients."""
    outputs = [each for each in tree_leaves(results) if each.requires_grad]
    ramps = [(torch.arange(each.numel(), device=each.device) % 7 - 2.5).view(each.shape) for each in outputs]
    if outputs:
        torch.autograd.backward(outputs, ramps)
    gradients = tree_map_only(
        torch.Tensor, lambda each: torch.zeros_like(each) if each.grad is None else each.grad, tensors
    )
    return [[*some, *others] for some, others in zip(results, gradients, strict=True)]


def run_eagerly(sample, dtype=None):
    tensors = sample.fresh_tensors(dtype)
    return with_gradients([sample(tensors)], [tensors])[0]


def run_fused(samples):
    """Gives None for a sample that PyTorch cannot trace, since its shapes depend on data."""
    try:
        return run_in_one_graph(samples)
    except (DataDependentOutputException, DynamicOutputShapeException):
        return [None] if len(samples) == 1 else [run_fused([sample])[0] for sample in samples]


def run_in_one_graph(samples):
    compiled = aot_function(
        lambda tensors: [sample(some) for sample, some in zip(samples, tensors, strict=True)],
        functools.partial(backend._compile_aten_graph, numerics=Numerics(), strict=False),
        partition_fn=autograd.split_forward_from_backward,
        decompositions=autograd.decompositions(),
        keep_inference_input_mutations=True,
    )
    tensors = [sample.fresh_tensors() for sample in samples]
    return with_gradients(compiled(tensors), tensors)


def usable_samples(info, dtype, device):
    """Those that use only our operators, and give the same dense, real results each time."""
    differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    for given in info.sample_inputs(device, dtype, requires_grad=differentiable and dtype.is_floating_point):
        sample = Sample(info, given)
        try:
            with Calls() as calls:
                results = sample(sample.fresh_tensors())
        except RuntimeError:
            continue
        tensors = (*results, *sample.tensors)
        is_plain = not any(each.is_complex() or each.layout != torch.strided for each in tensors)
        is_random = any(torch.Tag.nondeterministic_seeded in each.tags for each in calls.operators)
        used = [each for each in calls.operators if not each._schema.is_mutable]
        if results and is_plain and not is_random and all(map(is_ours, used)):
            yield sample


def assert_close(got, expected, exact, dtype):
    """Eager has rounding errors too, so an element may instead be as near the f64 result as eager's are."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if not got.is_floating_point():
        return torch.testing.assert_close(got, expected)
    relative = 2e-2 if 2 in (got.itemsize, dtype.itemsize) else 1e-4
    scale = expected.double().nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    tolerance = {"rtol": relative, "atol": relative / 10 * max(scale, 1), "equal_nan": True}
    eager_error = (expected.double() - exact).nan_to_num(0, 0, 0).abs().max().item() if exact.numel() else 0
    is_nearer = torch.isclose(
        got.double(), exact.double(), rtol=relative, atol=max(eager_error, tolerance["atol"])
    )
    torch.testing.assert_close(got, torch.where(is_nearer, got, expected), **tolerance)


@pytest.mark.parametrize(("info", "dtype"), list(cases()))
def test_gives_eager_values(info, dtype, device, request):
    if not info.supports_dtype(dtype, device):
        pytest.skip("PyTorch does not have it for this dtype")
    warnings.simplefilter("ignore")
    samples = list(usable_samples(info, dtype, device))
    if not samples:
        pytest.skip("no sample uses only our operators")
    most = request.config.getoption("samples") or (
        len(samples) if request.config.getoption("thorough") else 3
    )
    samples = random.Random(0).sample(samples, min(most, len(samples)))
    for sample, results in zip(samples, run_fused(samples), strict=True):
        if results is None:
            continue
        exact = run_eagerly(sample, torch.float64 if dtype.is_floating_point else None)
        for position, values in enumerate(zip(results, run_eagerly(sample), exact, strict=True)):
            try:
                assert_close(*values, dtype)
            except AssertionError as error:
                pytest.fail(f"result {position} of {sample.description}: {error}", pytrace=False)
