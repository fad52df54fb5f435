"""What NumPy and PyTorch code means under `jit` and `load`: it keeps its meaning, or is refused."""

import operator

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import surefuse
from surefuse import _libraries, _numpy_functions

X = np.array([[0.25, -0.5, 0.75], [1.5, 2.5, -3.0]], "float32")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("programs") / "double.fuse"
    path.write_text("input x: f32[N]\ny = x * 2\noutput y\n")
    return {"jit": lambda: surefuse.jit(lambda x: x * 2), "load": lambda: surefuse.load(path)}


@pytest.fixture(params=["jit", "jit, repeated", "load, repeated"])
def double(request, compiled):
    """A repeated call takes another path than the first."""
    function = compiled[request.param.split(",")[0]]()
    if "repeated" in request.param:
        function(torch.ones(4))
    return function


class Dispatching(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **(keywords or {}))


class Intercepting(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **(keywords or {}))


class WithUnits(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        return super().__torch_function__(function, types, arguments, keywords)


def under(mode, function, x):
    with mode:
        return function(x)


def with_tangent(function, x):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(x, x))


def freed(x):
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f, x: f(TwoTensor(torch.ones(5), torch.ones(5))[1:]), "TwoTensor"),
        (lambda f, x: f(x.as_subclass(WithUnits)), "WithUnits"),
        (with_tangent, "tangent"),
        (lambda f, x: make_fx(lambda x: f(x))(x), "make_fx"),
        (lambda f, x: make_fx(lambda x: f(x), pre_dispatch=True)(x), "would not see"),
        (lambda f, x: make_fx(lambda x: f(x), tracing_mode="fake")(x), "make_fx"),
        (lambda f, x: under(Dispatching(), f, x), "Dispatching"),
        (lambda f, x: under(Intercepting(), f, x), "Intercepting"),
        pytest.param(
            lambda f, x: torch.jit.trace(lambda x: f(x), x),
            "torch.jit.trace",
            marks=pytest.mark.skipif(
                not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript"
            ),
        ),
        (lambda f, x: torch.vmap(f)(x.expand(3, 4)), "torch.func"),
        (lambda f, x: torch.func.grad(lambda x: f(x).sum())(x), "torch.func"),
        (lambda f, x: torch.func.jvp(f, (x,), (x,)), "torch.func"),
        (lambda f, x: torch.func.functionalize(lambda x: f(x[1:]))(torch.ones(5)), "torch.func"),
        (lambda f, x: f(x.to_sparse()), "to_dense"),
        (lambda f, x: f(x.to("meta")), "meta"),
        (lambda f, x: f(freed(x)), "freed"),
        (lambda f, x: f(x.requires_grad_()), "requires gradients"),
    ],
)
def test_what_pytorch_would_not_see_is_refused(double, use, message):
    with pytest.raises((surefuse.Error, TypeError), match=message):
        use(double, torch.ones(4))


def test_harmless_modes_and_subclasses_work(double):
    class Tagged(torch.Tensor):
        pass

    x = torch.arange(4.0)
    with torch.device("meta"), forward_ad.dual_level(), torch.no_grad():
        for tensor in (x, x.as_subclass(Tagged), torch.nn.Parameter(x)):
            assert double(tensor).tolist() == [0, 2, 4, 6]


@pytest.mark.filterwarnings("ignore")
def test_torch_compile_runs_a_compiled_function_between_its_graphs(double):
    function = torch.compile(lambda x: double(x + 1) + 1, backend="eager")
    for start in (0, 1):
        assert function(torch.full([4], float(start))).tolist() == [2 * start + 3] * 4


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_arrays_with_their_own_arithmetic_are_refused():
    with pytest.raises(TypeError, match="matrix"):
        surefuse.jit(lambda x: x * x)(np.matrix(np.eye(2)))


def step(p, g):
    p -= g
    return p


def step_all(p, g):
    for each in [p]:
        each *= g


def step_view(p, g):
    row = p.T[0]
    row += 1
    return g


def read_alias(p, g):
    old = new = p * 2
    new += g
    return old


def read_base(p, g):
    whole = p * 2
    part = whole[0]
    part /= 2
    return whole + 1


def assign(p, g):
    p[0] = 1
    return p


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (step, "`-=` updates the argument 'p'"),
        (step_all, r"`\*=` updates the argument 'p'"),
        (step_view, "updates the argument 'p'"),
        (read_alias, r"used after `\+=`"),
        (read_base, "used after `/=`"),
        (assign, "cannot be assigned"),
        (lambda p, g: np.add(p, g, out=p), "in place"),
    ],
)
@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_updates_that_would_be_lost_are_refused(function, message, array):
    with pytest.raises((surefuse.Error, TypeError), match=message):
        surefuse.jit(function)(array(X), array(X))


def test_a_store_into_an_arguments_dictionary_is_refused():
    def update(state, g):
        state["m"] = state["m"] + g
        return g

    with pytest.raises(surefuse.Error, match="stored in the argument 'state'"):
        surefuse.jit(update)({"m": X}, X)


def test_updates_of_intermediates_and_numbers_keep_their_meaning():
    def function(x, wide, n):
        before = n
        n += 1
        y = x[0] * n
        y += wide[1]
        y *= before
        picked = x[(x[:, 0] > 1).astype("int64")]
        picked -= 1
        return y, picked, x + 1

    arguments = X.astype("float16"), X, 2
    for got, expected in zip(surefuse.jit(function)(*arguments), function(*arguments), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


class Immutable:
    """As a JAX array, it has no `+=` of its own."""

    def __init__(self, array, place=None):
        self.array, self.place, self.streams = array, place, []

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.place or self.array.__dlpack_device__()


def test_an_immutable_argument_is_only_bound_anew():
    function = surefuse.jit(step)
    np.testing.assert_array_equal(np.from_dlpack(function(Immutable(X), X / 2)), X / 2)
    with pytest.raises(surefuse.Error, match="in place"):
        function(X, X)


@pytest.mark.parametrize(("kind", "stream", "number"), [(2, 0, 1), (2, 77, 77), (10, 0, 0), (10, 77, 77)])
def test_a_producer_gets_dlpacks_number_for_the_stream(kind, stream, number):
    tensor = Immutable(X, (kind, 0))
    _libraries.library_of(tensor).view(tensor, stream)
    assert tensor.streams == [number]


def test_dtypes_compare_with_those_of_any_library():
    spellings = {
        "float16": ["f16", "float16", np.float16, np.dtype("float16"), torch.float16, surefuse.f16],
        "float64": ["f64", float, np.float64, np.dtype("float64"), torch.double],
        "int8": ["i8", np.int8, np.dtype("int8"), torch.int8],
        "int64": ["i64", int, np.longlong, np.dtype("int64"), torch.long],
    }

    @surefuse.jit
    def function(x, name):
        for other, dtypes in spellings.items():
            for dtype in dtypes:
                assert (x.dtype == dtype) is (dtype == x.dtype) is (other == name)
                assert (x.dtype != dtype) is (other != name)
        assert x.dtype == x.dtype and operator.ne(x.dtype, None)
        assert x.dtype in {spellings[name][0]} and f"{x.dtype}" == spellings[name][0]
        info = np.finfo if x.dtype.startswith("f") else np.iinfo
        assert info(x.dtype).max == info(name).max
        return x.astype(x.dtype)

    for name in spellings:
        assert function(X.astype(name), name).dtype == name


def check_against_numpy(function, *arguments):
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    got = surefuse.jit(function)(*arguments)
    for name, value in expected.items():
        np.testing.assert_allclose(got[name], value, rtol=2e-6, err_msg=str(name), strict=True)


def test_every_ufunc_agrees_with_numpy():
    def function(x, y, i, j):
        results = {}
        for name in _numpy_functions._UFUNCS.keys() - {"matmul"}:
            ufunc = getattr(np, name)
            takes_floats = any(types.startswith("f") for types in ufunc.types)
            results[name] = ufunc(*((x, y) if takes_floats else (i, j))[: ufunc.nin])
        return dict(sorted(results.items()))

    x = np.array([0.25, -0.5, 2.5, -3, 0, np.nan, 1], "float32")
    y = np.array([2, 0.75, -1, -2, 1.5, 1, np.nan], "float32")
    check_against_numpy(function, x, y, np.arange(-3, 4), np.arange(7))


def test_numpys_functions_keep_their_defaults():
    def function(x, n):
        results = [
            *(each(x, axis=1) for each in (np.sum, np.prod, np.mean, np.var, np.max, np.argmin, np.any)),
            *(np.std(x, 0, ddof=1, keepdims=True), np.sum(x, dtype=float), np.cumsum(x), np.round(x)),
            *(np.clip(x, 0, None), np.where(x > 0, x, 0), np.concatenate([x, x], 1), np.stack([x, x], -1)),
            *(np.transpose(x), np.reshape(x, (3, 2)), np.flip(x, 0), np.expand_dims(x, 1), np.tril(x)),
            *(np.zeros_like(x), np.full_like(x, 3, "int8"), np.broadcast_to(x[0], np.shape(x))),
            *(np.matmul(x, x.T), np.float32(2) * x, np.float32(1) < x, x * float(np.sqrt(n))),
        ]
        return dict(enumerate(results))

    check_against_numpy(function, X, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x * 2**-n,
        lambda x, n: x * (1e10**n / 10 ** (10 * n)),
        lambda x, n: x * (n**41 % 7),
        lambda x, n: x * ((1 << 32 * n) % 7),
        lambda x, n: x * x.shape[1] ** -1,
        lambda x, n: x * ((n > 1) + (n > 2)),
        lambda x, n: x * n if isinstance(n, int) and isinstance(x.shape[0], int) else x,
        lambda x, n: x * n if isinstance(n / 2, float) and np.isscalar(n) else x,
        lambda x, n: x * {"l3": 2.0}.get(f"l{n}", 0.5),
    ],
)
def test_numbers_keep_pythons_meaning(function):
    compiled = surefuse.jit(function)
    for n in (3, 2):
        np.testing.assert_allclose(compiled(X, n), function(X, n), rtol=1e-6)


def test_a_square_or_a_floats_power_needs_no_new_trace():
    traces = []
    compiled = surefuse.jit(lambda x, n: traces.append(n) or x * n**2 * 0.5**n)
    assert [compiled(X, n)[0, 0] for n in (2, 3)] == [0.25, 0.28125]
    assert len(traces) == 1


@pytest.mark.parametrize("bound", [256, -1, 7])
def test_a_bound_outside_the_dtype_means_what_it_does_in_each_library(bound):
    def function(x, given):
        return x < bound, x == given, given >= x

    compiled, x = surefuse.jit(function), np.array([0, 7, 200, 255], "uint8")
    for each in (x, torch.from_numpy(x)):
        np.testing.assert_array_equal(compiled(each, bound), function(each, bound))
    np.testing.assert_array_equal(surefuse.jit(lambda x: x < np.int32(bound))(x), x < bound)
    low, high = min(bound, 3), max(bound, 9)
    clipped = surefuse.jit(lambda x, low_, high_: (x.clamp(low, high), np.clip(x, low_, high_)))(x, low, high)
    np.testing.assert_array_equal(
        clipped, [np.clip(x.astype(int), low, high).astype("uint8")] * 2, strict=True
    )


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_statistics_of_large_integers_are_accurate(dtype):
    x = 1_700_000_000 + np.arange(100, dtype=dtype)
    for function in (np.mean, np.var, np.std, lambda x: np.mean(x, dtype="int64")):
        np.testing.assert_allclose(surefuse.jit(function)(x), function(x), rtol=1e-12, strict=True)
    variance, norm = surefuse.jit(lambda x: (x.var(correction=0), surefuse.layer_norm(x)))(x)
    np.testing.assert_allclose(variance, x.var(), rtol=1e-6)
    np.testing.assert_allclose(norm, (x - x.mean()) / x.std(), rtol=1e-6)


def test_fabs_of_the_least_integer_is_positive():
    assert surefuse.jit(lambda x: np.fabs(x))(np.array([-128], "int8")).tolist() == [128]


def test_numpy_computes_on_numbers_in_f64():
    x = np.ones(3)
    got = surefuse.jit(lambda x, n: x * np.sqrt(n) * np.log(x.shape[0]))(x, 2)
    np.testing.assert_array_equal(got, x * np.sqrt(2) * np.log(3))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.median, "numpy.median cannot"),
        (np.add.reduce, "numpy.add.reduce cannot"),
        (lambda x: np.exp(x, where=x > 0), "takes no where"),
        (lambda x: np.sum(x, initial=1), "initial"),
        (torch.exp, "exp cannot take a traced tensor"),
        (lambda x: torch.ones(3) * x, "passed to it as arguments"),
        (np.asarray, "has no value"),
        (lambda x: X + x, "passed to it as arguments"),
    ],
)
def test_other_functions_are_refused(function, message):
    with pytest.raises(TypeError, match=message):
        surefuse.jit(lambda x: function(x))(X)


def test_cupy_arrays_with_negative_strides():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(24, dtype="float32").reshape(4, 6)
    function = surefuse.jit(lambda x: x * 2)
    for view in (x[::-1], x[:, ::-2], x[::-1, ::-1].T, x[:1][::-1]):
        cupy.testing.assert_array_equal(function(view), view * 2)


@pytest.mark.parametrize("busy", ["torch", "cupy"])
@pytest.mark.parametrize("first", ["torch", "cupy"])
def test_mixed_libraries_keep_the_order_of_both_streams(first, busy):
    cupy = pytest.importorskip("cupy")
    add = surefuse.jit(lambda a, b: a + b)
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True) as stream:
        t, c = torch.zeros(1024, device="cuda"), cupy.zeros(1024, "float32")
        streams = {"torch": torch.cuda.current_stream(), "cupy": torch.cuda.ExternalStream(stream.ptr)}
        for _ in range(2):  # the first round compiles, which outlasts the delay
            torch.cuda.synchronize()
            with torch.cuda.stream(streams[busy]):
                torch.cuda._sleep(200_000_000)
            t.fill_(1), c.fill(2)
            total = add(t, c) if first == "torch" else add(c, t)
            t.fill_(10), c.fill(20)
            torch.cuda.synchronize()
            assert total.tolist() == [3] * 1024
