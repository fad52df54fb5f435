"""Forks, Ctrl-C and jobs of several processes. Each program here runs in a session of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import surefuse

COMMAND = Path(surefuse.__file__).parents[2] / "surefuse"

PRELUDE = """
import multiprocessing, os, pathlib, signal, sys, threading, time
import numpy, surefuse

triple = surefuse.jit(lambda x: x * 3)

def work(value=1):
    assert triple(numpy.full(4, float(value))).tolist() == [3 * value] * 4

def wait_for_compiler():
    while not os.path.exists("started"):
        time.sleep(0.01)
"""


def run(folder, code, *arguments, **variables):
    (folder / "program.py").write_text(PRELUDE + code)
    return subprocess.run(
        [sys.executable, "program.py", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(COMMAND.parent / "python")} | variables,
        start_new_session=True,
        capture_output=True,
        text=True,
        timeout=120,
    )


def run_with_stalling_compiler(folder, option, code):
    """The first time that the compiler gets `option`, it waits for a file named go."""
    compiler = folder / "compiler"
    compiler.write_text(
        f"""#!/bin/sh
case "$*" in *{option}*)
  if [ ! -e started ]; then
    : > started
    for tick in $(seq 3000); do [ -e go ] && break; sleep 0.02; done
    [ -e go ] || exit 1
  fi
esac
exec c++ "$@"
"""
    )
    compiler.chmod(0o755)
    result = run(folder, code, SUREFUSE_CXX=str(compiler), SUREFUSE_CACHE_DIR=str(folder / "cache"))
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("option", ["--version", "-shared"])
def test_a_child_compiles_what_its_parent_was_compiling(tmp_path, option):
    code = """
threads = [threading.Thread(target=work) for _ in range(2)]
for thread in threads:
    thread.start()
wait_for_compiler()
if (child := os.fork()) == 0:
    signal.alarm(60)
    work()
    os._exit(0)
status = os.waitpid(child, 0)[1]
pathlib.Path("go").touch()
for thread in threads:
    thread.join()
print("done" if status == 0 else status)
"""
    run_with_stalling_compiler(tmp_path, option, code)


CTRL_C = """
signal.signal(signal.SIGINT, {handler})
threading.Thread(target=lambda: (wait_for_compiler(), os.killpg(0, signal.SIGINT))).start()
"""


@pytest.mark.parametrize("option", ["--version", "-shared"])
def test_ctrl_c_during_a_compilation_raises_keyboard_interrupt(tmp_path, option):
    code = """
try:
    work()
except KeyboardInterrupt as interrupt:
    assert interrupt.__context__ is None
    work()
    print("done")
"""
    run_with_stalling_compiler(tmp_path, option, CTRL_C.format(handler="signal.default_int_handler") + code)


def test_a_program_that_handles_ctrl_c_goes_on(tmp_path):
    run_with_stalling_compiler(
        tmp_path, "-shared", CTRL_C.format(handler="lambda *_: print('done')") + "work()"
    )


def diff_dumps(folder):
    result = subprocess.run([COMMAND, "diff-dumps", "a", "b", "--json"], cwd=folder, capture_output=True)
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_process_of_a_job_dumps_into_its_own_folder(tmp_path, method):
    code = f"""
if __name__ == "__main__":
    os.environ["SUREFUSE_DUMP_DIR"] = sys.argv[1]
    for value in sys.argv[2]:
        worker = multiprocessing.get_context("{method}").Process(target=work, args=[int(value)])
        worker.start()
        worker.join()
        assert worker.exitcode == 0
"""
    for folder, order in [("a", "123"), ("b", "312")]:
        result = run(tmp_path, code, folder, order)
        assert result.returncode == 0, result.stderr
    manifests = sorted(
        str(path.parent.relative_to(tmp_path)) for path in tmp_path.glob("a/**/manifest.jsonl")
    )
    assert manifests == ["a", "a/process-1", "a/process-2"]
    status, report = diff_dumps(tmp_path)
    assert (status, report["totals"]["ok"]) == (0, 6)


def test_ranks_are_compared_with_the_same_ranks(tmp_path):
    for folder, rank, value in [("a", 0, 1), ("a", 1, 2), ("b", 1, 5), ("b", 0, 1)]:
        result = run(tmp_path, f"work({value})", SUREFUSE_DUMP_DIR=folder, RANK=str(rank), WORLD_SIZE="2")
        assert result.returncode == 0, result.stderr
    status, report = diff_dumps(tmp_path)
    assert (status, report["not_aligned"]["process_a"]) == (1, "rank-1/")
    assert [(pair["a"][:7], pair["state"]) for pair in report["pairs"]] == [
        *[("rank-0/", "ok")] * 2,
        *[("rank-1/", "differs")] * 2,
    ]
