"""How Surefuse's own share of compile time grows with a program: parsing, lowering and emitting source.

python benchmarks/compile_scaling.py build/surefuse
"""

import argparse
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

SIZES = (1_000, 3_000, 10_000)
REPEATS = 3


def chain(step: int) -> str:
    return f"t{step} = t{step - 1} {'+*-'[step % 3]} {step}.5"


def every_value_used_twice(step: int) -> str:
    return f"t{step} = t{step - 1} {'+*-'[step % 3]} t{max(step - 2, 0)}"


def processor_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(surefuse: str, statement: Callable[[int], str], size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "program.fuse"
        lines = ["input t0: f32[4096, 1024]", *map(statement, range(1, size + 1)), f"output t{size}"]
        program.write_text("\n".join(lines))
        command = [surefuse, "emit", str(program), "--target", "sm_90", "--out", folder]
        return min(processor_seconds(command) for _ in range(REPEATS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surefuse", help="the command to measure")
    surefuse = parser.parse_args().surefuse
    for statement in (chain, every_value_used_twice):
        times = [measure(surefuse, statement, size) for size in SIZES]
        figures = ", ".join(f"{size}: {1e3 * time:.0f} ms" for size, time in zip(SIZES, times, strict=True))
        print(f"{statement.__name__}: {figures}; the last is {times[-1] / times[0]:.1f} times the first")


if __name__ == "__main__":
    main()
