"""`surefuse.check`: judges a hand-written GPU kernel against a Python function or a program, with no GPU."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from surefuse import _devices, _kernels, _native, _spec
from surefuse._check_result import CheckResult
from surefuse._simulate import waivers_of


def check(
    kernel: Any,
    spec: Callable[..., Any] | str | os.PathLike[str] | None = None,
    sizes: Mapping[str, int] | None = None,
    blocks: Mapping[str, int] | None = None,
    log: bool = False,
    device: str = "sim",
    *,
    inputs: Sequence[Any] | None = None,
    input_kinds: str | Sequence[str] = (),
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    allow: str | Iterable[str] = (),
    target: str | None = None,
    grid: _kernels.Grid | None = None,
    args: str | Sequence[object] | None = None,
    descriptors: Mapping[str, Sequence[int]] | None = None,
    name: str = "",
    block: int | Sequence[int] | None = None,
    cluster: int | Sequence[int] | None = None,
    shared: int = 0,
    include: Sequence[str | os.PathLike[str]] = (),
    define: Mapping[str, object] | None = None,
    flags: Sequence[str] = (),
    html: str | os.PathLike[str] | None = None,
) -> CheckResult:
    """Runs `kernel` in the simulator, compares its results with those of `spec`, and prints the report.

    `kernel` is a `@triton.jit` function, or CUDA or PTX as text or in a file. It takes the spec's inputs, its
    outputs, and the `sizes`. Inputs are random, of the types that the spec's annotations give, unless
    `inputs` has examples. The grid covers each size that has a block size, unless `grid` gives it.
    `descriptors` has the block shape of each parameter that a Triton kernel takes as a tensor descriptor.
    `name` picks one of a file's kernels, and the other keywords are as the options of `surefuse check`.
    """
    sizes, blocks = dict(sizes or {}), dict(blocks or {})
    for label, value in (sizes | blocks | {"seed": seed, "shared": shared}).items():
        if not isinstance(value, int) or value < 0:
            raise ValueError(f"{label} must be an integer that is not negative, but is {value!r}")
    if target is not None:
        if device != "sim":
            raise ValueError(f"`target` is for the simulator; device {device} has its own")
        device = f"sim:{target}"
    items = args.split(",") if isinstance(args, str) else None if args is None else list(map(str, args))
    waivers = waivers_of(allow)

    evaluated = _spec.evaluate(spec, sizes, inputs, seed)
    if _kernels.is_triton(kernel):
        if name or block or cluster or shared or include or define or flags:
            raise TypeError("Triton chooses a kernel's name, block, cluster, shared memory and flags itself")
        tensors = items and [item.strip() for item in items]
        launches = _kernels.from_triton(kernel, evaluated, blocks, grid, tensors, descriptors or {}, device)
    elif descriptors:
        raise TypeError("`descriptors` are for a @triton.jit function")
    else:
        launch = _kernels.from_text(kernel, evaluated, blocks, grid)
        launches = [
            dataclasses.replace(
                launch,
                definitions=[
                    *launch.definitions,
                    *(f"{key}={value}" for key, value in (define or {}).items()),
                ],
                arguments=None if items is None else ",".join(items),
                shared_bytes=shared,
                cluster=None if cluster is None else _kernels.axes_of("cluster", cluster),
            )
        ]

    _devices.load_nvrtc()
    result = CheckResult(True, [], "")
    for launch in launches:
        described = dataclasses.asdict(launch)
        configuration = described.pop("configuration")
        text, details, page, outputs = _native.check_kernel(
            evaluated.native,
            **described,
            include=list(map(os.fspath, _listed(include))),
            flags=_listed(flags),
            name=name,
            block=None if block is None else _kernels.axes_of("block", block),
            rtol=rtol,
            atol=atol,
            input_kinds=_listed(input_kinds),
            allow=waivers,
            device=device,
            log=log,
            html=html is not None,
        )
        report = json.loads(details)
        # The page and the outputs are those of the first configuration that fails, or else of the first.
        if launch is launches[0] or (result.passed and not report["passed"]):
            result.outputs = [evaluated.array_of(_spec.Operand(*each)) for each in outputs]
            if html is not None:
                Path(html).parent.mkdir(parents=True, exist_ok=True)
                Path(html).write_text(page, encoding="utf-8")
        origin = {"configuration": configuration} if configuration else {}
        result.passed &= report["passed"]
        result.findings += [finding | origin for finding in report["findings"]]
        result.text += f"With {configuration}: {text}" if configuration else text
    print(result.text, end="")
    return result


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, (str, os.PathLike)) else list(values)
