"""Compares the kernels of all the tests and benchmarks between two git revisions.

Each revision is built and run with the cache off. Every test records its kernels in a folder of its own name,
so the report says which tests used a kernel that changed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
BENCHMARK_TARGETS = ("sm_90", "cpu")


def output_of(command: Sequence[str | Path], folder: Path) -> str:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}", file=sys.stderr)
        sys.exit(2)
    return result.stdout


def folder_name(test: str) -> str:
    return re.sub(r"[^\w.,=+-]", "_", test)[:200]


def google_tests(program: Path, tree: Path) -> list[str]:
    tests, suite = [], ""
    for line in output_of([program, "--gtest_list_tests"], tree).splitlines():
        name = line.split("#")[0].strip()
        if line.startswith("  "):
            tests.append(suite + name)
        else:
            suite = name
    return tests


class Revision:
    def __init__(self, repository: Path, name: str, work: Path, jobs: int) -> None:
        self.repository = repository
        self.commit = output_of(["git", "rev-parse", "--verify", f"{name}^{{commit}}"], repository).strip()
        self.tree = work / self.commit
        self.build = self.tree / "build"
        self.kernels = self.tree / "kernels"
        self.jobs = jobs

    def make(self, cmake_flags: list[str]) -> None:
        print(f"building {self.commit[:12]}", file=sys.stderr)
        if not self.build.exists():
            self.tree.mkdir(parents=True, exist_ok=True)
            output_of(["git", "archive", "--output", self.tree / "tree.tar", self.commit], self.repository)
            output_of(["tar", "-xf", "tree.tar"], self.tree)
        output_of(["cmake", "-S", ".", "-B", "build", "-G", "Ninja", *cmake_flags], self.tree)
        output_of(["cmake", "--build", "build", "-j", str(self.jobs)], self.tree)

    def run(self, name: str, command: Sequence[str | Path], **variables: str) -> None:
        """A test that fails has still recorded what it ran."""
        place = {"SUREFUSE_CACHE": "off", "SUREFUSE_KERNEL_DIR": str(self.kernels / folder_name(name))}
        environment = {**os.environ, **place, **variables}
        if subprocess.run(command, cwd=self.tree, env=environment, capture_output=True).returncode != 0:
            print(f"warning: {name} fails in {self.commit[:12]}", file=sys.stderr)

    def record(self, pattern: str) -> None:
        print(f"running {self.commit[:12]}", file=sys.stderr)
        shutil.rmtree(self.kernels, ignore_errors=True)
        self.kernels.mkdir()
        runs: list[tuple[str, list[str | Path]]] = []
        for program in sorted(self.build.glob("*_tests")):
            for test in google_tests(program, self.tree):
                runs.append((f"{program.name}.{test}", [program, f"--gtest_filter={test}"]))

        cases = self.tree / "benchmarks" / "workloads" / "cases.txt"
        for case in cases.read_text().split() if cases.exists() else []:
            path, dims = case.split(":")
            for target in BENCHMARK_TARGETS:
                name = f"benchmarks.{Path(path).stem}.{dims}.{target}"
                options = ["--dim", dims, "--target", target, "--out", str(self.kernels / folder_name(name))]
                runs.append((name, [self.build / "surefuse", "emit", path, *options]))

        with ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(lambda run: self.run(*run), [run for run in runs if re.search(pattern, run[0])]))
        if (self.build / "python").exists() and re.search(pattern, "python"):
            paths = os.pathsep.join([str(self.build / "python"), str(SCRIPTS)])
            self.run("python", [sys.executable, "-m", "pytest", "-p", "kernels_by_test"], PYTHONPATH=paths)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before")
    parser.add_argument("after")
    parser.add_argument("--only", default="", metavar="REGEX", help="the tests and benchmarks to run")
    parser.add_argument("--python", action="store_true", help="the Python tests too, with this interpreter")
    parser.add_argument("--html", type=Path, help="write the differences as a page too")
    parser.add_argument(
        "--work", type=Path, default=Path("build/revisions"), help="where the builds are kept"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()

    repository = Path(output_of(["git", "rev-parse", "--show-toplevel"], Path.cwd()).strip())
    before, after = (
        Revision(repository, name, options.work.resolve(), options.jobs)
        for name in (options.before, options.after)
    )
    flags = ["-DSUREFUSE_BUILD_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"] if options.python else []
    for revision in (before, after):
        revision.make(flags + os.environ.get("CMAKE_FLAGS", "").split())
        revision.record(options.only)
    page = ["--html", options.html] if options.html else []
    command = [after.build / "surefuse", "diff-code", before.kernels, after.kernels, *page]
    return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
