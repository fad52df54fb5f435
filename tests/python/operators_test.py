"""PyTorch's own samples (OpInfo) for the operators that Surefuse takes, and for their gradients.

Without --thorough, three samples each of a few. To keep compiling short, many samples share a graph.
"""

import contextlib
import functools
import itertools
import random
import re
import traceback
import warnings

import pytest
import torch
from torch._functorch.aot_autograd import aot_function
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import set_default_dtype
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from comparing import assert_as_eager, new_report
from rounding import Judge, listed
from surefuse._devices import Numerics
from surefuse._torch import autograd, backend, batch, products, rules

DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool]
QUICK = {
    "addmm",
    "addbmm",
    "div.floor_rounding",
    "var_mean",
    "slice_scatter",
    "topk",
    "scatter_reduce.amax",
    "nn.functional.group_norm",
    "nn.functional.nll_loss",
}
# Their values are not specified, or depend on storage that a copy of the sample does not have.
LEFT_OUT = ("empty", "new_empty", "resize", "nn.functional.max_unpool", "as_strided", "jiterator")
# What a sample may leave to PyTorch, and so compare with itself: for each reason, a pattern of operators.
EXPECTED_FALLBACKS = {
    "Surefuse does not have this operator": "masked_scatter_backward",
    "the number of its values depends on data": "index_put",
}
# The first two are in the gradient of `index_fill`; the last is for samples that name the CPU.
EXPECTED_GPU_FALLBACKS = {
    "Surefuse does not have this operator": "_unique",
    "a size depends on data": "index_select|sum",
    "it moves data between devices": "new_(zeros|ones|full)|(zeros|ones|full)_like|index_put",
}
SAMPLES_IN_A_GRAPH = 32
FAILURES_SHOWN = 4


def cases():
    for info, dtype in itertools.product(op_db, DTYPES):
        if not info.name.startswith(LEFT_OUT):
            is_quick = info.full_name in QUICK and dtype == torch.float32
            name = f"{info.full_name}-{str(dtype).removeprefix('torch.')}"
            yield pytest.param(info, dtype, id=name, marks=[] if is_quick else [pytest.mark.thorough])


def is_ours(operator):
    packet = operator.overloadpacket
    is_decomposed = packet in rules.DECOMPOSED or operator in autograd.decompositions()
    return packet in rules.RULES or is_decomposed or "batch_norm" in packet.__name__


def divides_an_integer_by_zero(operator, arguments):
    if operator.overloadpacket.__name__ not in ("remainder", "fmod", "floor_divide"):
        return False
    is_whole = not torch.result_type(*arguments).is_floating_point
    return is_whole and bool(torch.as_tensor(arguments[1] == 0).any())


class OnlyOurOperators(TorchDispatchMode):
    """Raises before any other operator runs, a random one, or one whose result is not defined."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        is_random = torch.Tag.nondeterministic_seeded in operator.tags
        if is_random or not (operator._schema.is_mutable or is_ours(operator)):
            raise NotImplementedError
        if divides_an_integer_by_zero(operator, args):
            raise RuntimeError  # as eager does on the CPU; a GPU gives any value
        return operator(*args, **(kwargs or {}))


class I0eInF32(TorchDispatchMode):
    """Eager's vector loop takes `i0e` in f32. Its scalar loop rounds each step to bf16, and so is off."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.special_i0e.default and args[0].dtype == torch.bfloat16:
            return operator(args[0].float()).bfloat16()
        return operator(*args, **(kwargs or {}))


class StableSorts(TorchDispatchMode):
    """Eager may give equal elements in any order, of which ours is the stable one."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket not in (torch.ops.aten.sort, torch.ops.aten.topk) or args[0].ndim == 0:
            return operator(*args, **(kwargs or {}))
        given = {each.name: each.default_value for each in operator._schema.arguments}
        given |= dict(zip(given, args, strict=False)) | (kwargs or {})
        axis, is_descending = given["dim"], given.get("descending", given.get("largest"))
        results = args[0].sort(dim=axis, descending=is_descending, stable=True)
        return tuple(each.narrow(axis, 0, given.get("k", each.shape[axis])) for each in results)


EAGER_MODES = {
    **dict.fromkeys(("special.i0e", "special.i1e"), I0eInF32),  # the gradient of `i1e` takes `i0e`
    **dict.fromkeys(("sort", "argsort", "msort", "topk"), StableSorts),
}


class Sample:
    """One call of an operator, as a function of its tensors."""

    def __init__(self, info, sample):
        self._description = sample.summary()
        self._operator = info.op
        self.eager_mode = EAGER_MODES.get(info.name, contextlib.nullcontext)
        self._leaves, self._structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]

    def __call__(self, tensors, dtypes=None):
        """`dtypes` maps those among the arguments to others."""
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self._leaves]
        leaves = tree_map_only(torch.dtype, lambda each: (dtypes or {}).get(each, each), leaves)
        first, arguments, keywords = tree_unflatten(leaves, self._structure)
        results = tree_leaves(self._operator(first, *arguments, **keywords))
        return [each for each in results if torch.is_tensor(each)]

    def __str__(self):
        return "\n  ".join([self._description, *(f"input: {listed(each)}" for each in self.tensors)])

    def fresh_tensors(self, dtypes=None):
        return [
            each.detach().to((dtypes or {}).get(each.dtype), copy=True).requires_grad_(each.requires_grad)
            for each in self.tensors
        ]


def with_gradients(results, tensors):
    """For each sample, its results and then its inputs' gradients, on the CPU."""
    outputs = [each for each in tree_leaves(results) if each.requires_grad]
    ramps = [(torch.arange(each.numel()) % 7 - 2.5).view(each.shape).to(each) for each in outputs]
    if outputs:
        torch.autograd.backward(outputs, ramps)
    gradients = tree_map_only(
        torch.Tensor,
        lambda each: torch.zeros_like(each, device="cpu") if each.grad is None else each.grad,
        tensors,
    )
    return [
        [each.detach().cpu() for each in (*some, *others)]
        for some, others in zip(results, gradients, strict=True)
    ]


def run_eagerly(sample, dtypes=None):
    tensors = sample.fresh_tensors(dtypes)
    with sample.eager_mode():
        return with_gradients([sample(tensors, dtypes)], [tensors])[0]


def run_in_f64(sample):
    with set_default_dtype(torch.float64):
        return run_eagerly(sample, dict.fromkeys((torch.float32, torch.bfloat16), torch.float64))


def run_fused(samples):
    """For a sample that raises, gives the exception."""
    try:
        return run_in_one_graph(samples)
    except Exception as error:
        if len(samples) == 1:
            return [error]
    return [run_fused([sample])[0] for sample in samples]


def run_in_one_graph(samples):
    compiled = aot_function(
        lambda tensors: [sample(some) for sample, some in zip(samples, tensors, strict=True)],
        functools.partial(
            backend._compile_aten_graph,
            options=backend.Options(Numerics(), strict=False, products="surefuse"),
        ),
        partition_fn=functools.partial(
            autograd.split_forward_from_backward,
            products.Policy("surefuse", Numerics(), False),
            batch.Inputs(True, (), ()),
        ),
        decompositions=autograd.decompositions(),
        keep_inference_input_mutations=True,
    )
    tensors = [sample.fresh_tensors() for sample in samples]
    return with_gradients(compiled(tensors), tensors)


def usable_samples(info, dtype, device):
    """Those that use only our operators and give dense, real results, in a fixed but shuffled order."""
    differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    given = list(info.sample_inputs(device, dtype, requires_grad=differentiable and dtype.is_floating_point))
    random.Random(0).shuffle(given)
    for sample in (Sample(info, each) for each in given):
        try:
            with OnlyOurOperators():
                results = sample(sample.fresh_tensors())
        except RuntimeError:
            continue
        tensors = (*results, *sample.tensors)
        if results and not any(each.is_complex() or each.layout != torch.strided for each in tensors):
            yield sample


def faults_of(sample, results, dtype):
    if isinstance(results, (DataDependentOutputException, DynamicOutputShapeException)):
        return []  # PyTorch cannot trace it
    if isinstance(results, Exception):
        return ["".join(traceback.format_exception(results, limit=-6))]
    judge = Judge(run_eagerly(sample), functools.partial(run_in_f64, sample), dtype)
    return judge.faults(results)


def is_expected(fallback, device):
    tables = [EXPECTED_FALLBACKS, *([EXPECTED_GPU_FALLBACKS] if device == "cuda" else [])]
    return any(
        re.fullmatch(each.get(fallback.reason, ""), fallback.operator.split(".")[1]) for each in tables
    )


@pytest.mark.parametrize(("info", "dtype"), list(cases()))
def test_gives_eager_values(info, dtype, device, request):
    if not info.supports_dtype(dtype, device):
        pytest.skip("PyTorch does not have it for this dtype")
    most = request.config.getoption("samples") or (None if request.config.getoption("thorough") else 3)
    failures = []
    with warnings.catch_warnings(), new_report() as report:
        warnings.simplefilter("ignore")
        samples = list(itertools.islice(usable_samples(info, dtype, device), most))
        if not samples:
            pytest.skip("no sample uses only our operators")
        for start in range(0, len(samples), SAMPLES_IN_A_GRAPH):
            some = samples[start : start + SAMPLES_IN_A_GRAPH]
            for sample, results in zip(some, run_fused(some), strict=True):
                if faults := faults_of(sample, results, dtype):
                    failures.append("\n  ".join([str(sample), *faults]))
    if failures:
        heading = f"{len(failures)} of {len(samples)} samples fail"
        pytest.fail("\n".join([heading, *failures[:FAILURES_SHOWN]]), pytrace=False)
    assert not [str(each) for each in dict.fromkeys(report().fallbacks) if not is_expected(each, device)]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear"])
def test_interpolation_gives_eager_values(mode, device, request):
    """Through Dynamo, in whose graph it is replaced."""
    info = next(each for each in op_db if each.full_name == f"nn.functional.interpolate.{mode}")
    samples = list(info.sample_inputs(device, torch.float32, requires_grad=True))
    samples = samples if request.config.getoption("thorough") else samples[1::5]

    def interpolate_all(*inputs):
        return [
            torch.nn.functional.interpolate(x, *each.args, **each.kwargs)
            for x, each in zip(inputs, samples, strict=True)
        ]

    assert_as_eager(interpolate_all, [each.input for each in samples], tolerance=1e-4)
