"""Compares the code that Surefuse generates for a few programs with what tests/generated keeps.

A change that alters it must update those files, so that its review shows what it does to the kernels.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KEPT = ROOT / "tests" / "generated"

# Between them they use every scheduler, a hand-written schedule, and every kind of target.
CASES = [
    ("benchmarks/workloads/bias_gelu", "M=16384,N=8192", ["sm_90", "cpu"]),
    ("benchmarks/workloads/transpose_add", "M=8192,N=8192", ["sm_90"]),
    ("benchmarks/workloads/relu_backward_bias_grad", "M=16384,N=4096", ["sm_90"]),
    ("examples/programs/layer_norm", "M=32768,N=4096", ["sm_90", "gfx942", "cpu"]),
    ("examples/programs/softmax", "M=2048,N=131072", ["sm_90"]),
    ("examples/programs/var_mean", "A=64,B=128,C=64,D=128", ["sm_80"]),
    ("examples/programs/welford_inline", "M=100,N=50", ["sm_90"]),
]


def generate(command: Path, folder: Path) -> None:
    for program, dims, targets in CASES:
        for target in targets:
            out = folder / f"{Path(program).name}.{target}"
            arguments = ["emit", f"{program}.fuse", "--dim", dims, "--target", target, "--out", str(out)]
            subprocess.run([str(command), *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def interface_of(launch_file: Path) -> list[object]:
    launch = json.loads(launch_file.read_text(encoding="utf-8"))
    return [launch[member] for member in ("grid", "block", "cluster", "shared_bytes", "parameters")]


def check_that_names_follow_interfaces(fresh: Path) -> None:
    for file in fresh.glob("*/*.json"):
        kept = KEPT / file.relative_to(fresh)
        if kept.exists() and interface_of(kept) != interface_of(file):
            sys.exit(
                f"{file.stem} is called otherwise under the same name, which would break its replacements. "
                "Raise kInterfaceRevision in src/support/kernel_name.cpp"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the surefuse command")
    parser.add_argument("--update", action="store_true", help="keep what is generated now")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        fresh = Path(name)
        generate(options.command.resolve(), fresh)
        if options.update:
            check_that_names_follow_interfaces(fresh)
            for case in [path for path in KEPT.glob("*") if path.is_dir()]:
                shutil.rmtree(case)
            for case in fresh.iterdir():
                shutil.copytree(case, KEPT / case.name)
            return 0
        status = subprocess.run([options.command, "diff-code", KEPT, fresh], check=False).returncode
    if status == 1:
        print("The generated code has changed. If that is meant, run: make update-generated")
    return status


if __name__ == "__main__":
    sys.exit(main())
