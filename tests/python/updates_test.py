"""An update of part of an input touches only that part, and each reader sees what it would in eager."""

import pytest
import torch

from comparing import assert_as_eager, fuse, needs_gpu


def index_copy(cache, rows, values):
    cache.index_copy_(1, rows, values.sin())


def index_put(cache, rows, values):
    cache[:, rows - cache.shape[1]] = values


def accumulate(cache, rows, values):
    cache[1].index_put_((rows,), values[0], accumulate=True)


def index_add(cache, rows, values):
    cache.index_add_(1, rows, values, alpha=2)


def index_fill(cache, rows, values):
    cache.index_fill_(1, rows, 7.0)


def scatter(cache, rows, values):
    cache.scatter_(1, rows.view(1, 2, 1).expand(2, 2, 3), values)


def assign_slice(cache, rows, values):
    cache[:, 3:7:2] = values


def assign_nested(cache, rows, values):
    cache[1, 2:4, 1:] = values[0, :, 1:]
    cache[2, -1].fill_(5)


def add_to_slice(cache, rows, values):
    cache[:, 4:6] += values


def shift(cache, rows, values):
    cache[:, 1:3] = cache[:, 0:2] * 2


def index_a_layer(cache, rows, values):
    for layer in range(3):
        cache[layer].index_copy_(0, rows, values[layer] + cache[layer - 1, 0])


def through_views(cache, rows, values):
    cache.transpose(0, 1)[5] = values[:, 0]
    cache.view(-1, 8)[rows] = values[0]


def reads_around(cache, rows, values):
    before, kept = cache[:, rows] + 1, cache[:, :3].clone()
    cache.index_copy_(1, rows, values)
    return before * cache[:, rows], kept - cache[:, :3], cache[:, :4] @ values.mT


def products_between(cache, rows, values):
    weight = values[0].T @ values[1]
    for layer in range(3):
        old = cache[layer, :8] @ weight
        cache[layer, rows] = old[:2].tanh()
        weight = cache[layer, :8] @ weight / 8
    return weight


def returns_itself(cache, rows, values):
    return cache.index_copy_(1, rows, values), cache[0]


UPDATES = [
    *(index_copy, index_put, accumulate, index_add, index_fill, scatter, assign_slice, assign_nested),
    *(add_to_slice, shift, index_a_layer, through_views, reads_around, products_between, returns_itself),
]


def arguments(device, length=9, rows=(5, 1)):
    return (
        torch.randn(3, length, 8, device=device),
        torch.tensor(rows, device=device),
        torch.randn(3, 2, 8, device=device),
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", UPDATES)
def test_gives_what_eager_gives(function, dynamic, device):
    calls = [arguments(device), arguments(device, 12)][: 1 + dynamic]
    for call in calls:
        if dynamic:
            torch._dynamo.mark_dynamic(call[0], 1)
    assert_as_eager(function, *calls, tolerance=1e-4)


@pytest.mark.parametrize("function", UPDATES)
def test_touches_only_what_it_writes(function, tmp_path):
    """The rest of this cache is in a file with a hole, of which a page exists once it has been touched."""
    file, shape = tmp_path / "cache", (3, 1 << 20, 8)
    with file.open("wb") as stream:
        stream.truncate(3 * 8 * 4 << 20)
    cache = torch.from_file(str(file), shared=True, size=3 * 8 << 20).view(shape)
    with torch.profiler.profile(profile_memory=True) as profile:
        fuse(function)(cache, *arguments("cpu")[1:])
    assert 0 < file.stat().st_blocks * 512 < cache.nbytes / 4
    assert max(event.cpu_memory_usage for event in profile.events()) < 1 << 20


@pytest.mark.parametrize("function", [index_copy, index_put, accumulate, index_add, scatter])
def test_equal_indices_act_in_turn(function, device):
    given = arguments("cpu", rows=(4, 4))
    cache, *rest = (each.to(device, copy=True) for each in given)
    fuse(function)(cache, *rest)
    function(*given)
    torch.testing.assert_close(cache.cpu(), given[0])


@pytest.mark.parametrize("length", [12, 900])
@pytest.mark.parametrize("function", [index_copy, index_put, accumulate, index_add, index_fill])
def test_many_equal_indices_act_in_turn(function, length, device):
    given = (torch.randn(3, length, 8), torch.randint(10, (40,)), torch.randn(3, 40, 8))
    cache, *rest = (each.to(device, copy=True) for each in given)
    fuse(function)(cache, *rest)
    function(*given)
    torch.testing.assert_close(cache.cpu(), given[0])


def test_many_rows_are_written_between_their_readers(device):
    def function(cache, rows, values):
        old = cache[0] * 2
        cache.index_copy_(0, rows, values.cos())
        cache[1] = cache[0] + old
        return cache.sum(1) + old.sum()

    given = (
        torch.randn(50, 4, device=device),
        torch.arange(20, device=device),
        torch.randn(20, 4, device=device),
    )
    assert_as_eager(function, given)


def test_a_functional_result_keeps_memory_of_its_own(device):
    def function(cache, rows, values):
        changed = cache.index_copy(1, rows, values)
        old = cache + 1
        cache.copy_(changed)
        return changed, old

    assert_as_eager(function, arguments(device))


def test_the_backward_pass_sees_the_version_that_was_read(device):
    def function(cache, rows, values, weight):
        cache.index_copy_(1, rows, values)
        return (cache @ weight).sin()

    assert_as_eager(function, (*arguments(device), torch.randn(8, 8, device=device, requires_grad=True)))


@pytest.mark.parametrize("place", [lambda x: x.mT.contiguous().mT, lambda x: torch.cat([x, x], 2)[..., 1:9]])
def test_an_input_at_other_strides(place, device):
    cache, *rest = arguments(device)
    assert_as_eager(products_between, (place(cache), *rest), tolerance=1e-4)


addresses = []


@torch.library.custom_op("updates_test::bump", mutates_args=["x"])
def bump(x: torch.Tensor, amount: torch.Tensor) -> None:
    addresses.append(x.data_ptr())
    x[0] += amount


def test_a_custom_operator_gets_the_input_itself(device):
    def function(x, amount):
        before = x * 2
        bump(x, amount.exp())
        bump(x[2:], amount)
        return before + x

    x, amount = torch.randn(5, 3, device=device), torch.randn(3, device=device)
    assert_as_eager(function, (x, amount), strict=False)
    fuse(function, strict=False)(x, amount)
    assert addresses[-2:] == [x.data_ptr(), x[2:].data_ptr()]


def test_a_custom_operator_gets_an_intermediate_itself(device):
    def function(x):
        first, second = x + 1, x + 1
        kept = first.clone()
        bump(first, x[0])
        return first, second * kept

    x = torch.randn(5, 3, device=device)
    assert_as_eager(function, (x,), strict=False)
    assert fuse(function, strict=False)(x)[0].data_ptr() == addresses[-1]


@needs_gpu
def test_a_triton_kernel_works_in_place():
    import triton
    import triton.language as tl

    @triton.jit
    def add_row(target, source, width: tl.constexpr):
        at = tl.arange(0, width)
        tl.store(target + at, tl.load(target + at) + tl.load(source + at))

    def function(cache, row):
        fresh = torch.zeros_like(row)
        add_row[(1,)](fresh, row * 2, 8)
        add_row[(1,)](cache, fresh, 8)
        return cache[:2] + fresh

    cache, row = torch.randn(1 << 20, 8, device="cuda"), torch.randn(8, device="cuda")
    assert_as_eager(function, (cache, row), strict=False)
    compiled = fuse(function, strict=False)
    torch.cuda.reset_peak_memory_stats()
    compiled(cache, row)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 1 << 20


def bump_slice(x, amount):
    bump(x[1:3], amount)


def bump_strided(x, amount):
    bump(x[1::2], amount)


def bump_after_an_update(x, amount):
    x[1] = amount
    bump(x[::2], amount)
    x.mul_(2)


def bump_after_indexing(x, amount):
    x.index_fill_(0, torch.arange(1, device=x.device), 7.0)
    bump(x[1::2], amount)
    bump(x[2:], amount)


BUMPS = [bump_slice, bump_strided, bump_after_an_update, bump_after_indexing]


@pytest.mark.parametrize("function", BUMPS)
def test_a_custom_operator_gets_its_view_of_an_input_with_gaps(function, device):
    cache, amount = torch.randn(8, 3, device=device), torch.randn(3, device=device)
    assert_as_eager(function, (cache[::2], amount), strict=False)


@pytest.mark.parametrize(("layers", "dynamic"), [((0, 1), False), ((2, 0), False), ((2, 1), True)])
@pytest.mark.parametrize("function", BUMPS)
def test_a_custom_operator_gets_its_view_wherever_the_input_starts(function, layers, dynamic, device):
    cache, amount = torch.randn(3, 4, 3, device=device), torch.randn(3, device=device)
    assert_as_eager(function, *((cache[layer], amount) for layer in layers), strict=False, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("step", [1, 2])
def test_a_returned_view_of_an_overwritten_input_starts_where_the_input_does(step, dynamic, device):
    def double_and_halve(x):
        half = x.narrow(1, 1, x.shape[1] // 2).t()
        x.mul_(2)
        return half, x.sum(1)

    x, y = (torch.arange(61.0, device=device)[1 : 1 + 30 * step : step].view(5, 6) for _ in range(2))
    got, expected = fuse(double_and_halve, dynamic=dynamic)(x), double_and_halve(y)
    torch.testing.assert_close((*got, x), (*expected, y), rtol=0, atol=0)
    assert got[0].data_ptr() == x[0, 1].data_ptr()


@pytest.mark.parametrize("step", [1, 2])
def test_a_returned_view_lies_in_an_input_that_is_overwritten_outside_the_graph(step, device):
    def double_and_halve(x):
        half = x.narrow(1, 1, x.shape[1] // 2).t()
        x.mul_(2)
        return half, x.unfold(1, x.shape[1] // 2, 1), x.sum(1)

    def run(function):
        leaf = torch.arange(61.0, device=device, requires_grad=True)
        x = leaf.clone()[1 : 1 + 30 * step : step].view(5, 6)
        results = function(x)
        assert results[0].data_ptr() == x[0, 1].data_ptr()
        return results, x, torch.autograd.grad(sum(each.square().sum() for each in results), leaf)

    torch.testing.assert_close(
        run(fuse(double_and_halve, dynamic=True)), run(double_and_halve), rtol=0, atol=0
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "expand",
    [lambda x: x.expand(1, -1, -1), lambda x: x.T.expand_as(x), lambda x: torch.broadcast_to(x, x.shape)],
)
def test_an_update_through_an_expansion_by_one_is_exact(expand, dynamic, device):
    def function(x, values):
        return expand(x).copy_(values + 1) * 2

    x = torch.randn(4, 4, device=device).fill_diagonal_(torch.inf)
    assert_as_eager(function, (x, torch.randn(4, 4, device=device)), tolerance=0, dynamic=dynamic)
