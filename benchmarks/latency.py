"""What a repeated call on tiny tensors costs the host, through each way of calling."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import contenders
import hardware
import surefuse

CALLS = 500  # few enough that a GPU's queue never fills
ROUNDS = 41


def scaled_add(x: Any, y: Any) -> Any:
    return x * 2 + y


def microseconds_each(function: Callable[..., Any], x: Any, y: Any, device: str) -> float:
    torch.get_device_module(device).synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        function(x, y)
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default=hardware.default_device())
    device = parser.parse_args().device
    x, y = torch.randn(2, 8, 32, device=device)
    calls: dict[str, tuple[Any, Any, Any]] = {
        "surefuse.jit, torch tensors": (surefuse.jit(scaled_add), x, y),
        "torch.compile, Surefuse": (contenders.compile_for("surefuse", scaled_add), x, y),
        "torch.compile, Inductor": (contenders.compile_for("inductor", scaled_add), x, y),
        "eager PyTorch": (scaled_add, x, y),
    }
    if device == "cpu":
        calls = {"surefuse.jit, NumPy arrays": (surefuse.jit(scaled_add), x.numpy(), y.numpy()), **calls}
    for function, *arguments in calls.values():
        torch.testing.assert_close(torch.as_tensor(function(*arguments)), scaled_add(x, y))

    rounds = [
        {name: microseconds_each(function, a, b, device) for name, (function, a, b) in calls.items()}
        for _ in range(ROUNDS)
    ]
    print(f"{hardware.describe(device)}\n\n| Call | Microseconds |\n|---|--:|")
    for name in calls:
        print(f"| {name} | {statistics.median(each[name] for each in rounds):.2f} |")


if __name__ == "__main__":
    main()
