"""The lint scripts must be able to fail."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name).resolve()

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def script(self, name, *arguments):
        command = [sys.executable, SCRIPTS / name, *arguments]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)


class CheckIncludes(InFolder):
    def accepts(self, file, included):
        self.write("CMakeLists.txt", "set(SUREFUSE_FOLDERS support graph sim backend runtime)")
        self.write("src/support/empty.h", "")
        path = self.write(file, f'#include "{included}"\n')
        status = self.script("check_includes.py", self.root).returncode
        path.unlink()
        return status == 0

    def test_a_folder_may_include_only_earlier_ones(self):
        self.assertTrue(self.accepts("src/runtime/a.cpp", "graph/b.h"))
        self.assertFalse(self.accepts("src/graph/a.cpp", "runtime/b.h"))
        self.assertFalse(self.accepts("src/graph/a.cpp", "graph/../runtime/b.h"))

    def test_the_simulator_stands_apart(self):
        self.assertTrue(self.accepts("src/backend/a.cpp", "sim/b.h"))
        self.assertFalse(self.accepts("src/runtime/a.cpp", "sim/b.h"))
        self.assertFalse(self.accepts("src/sim/a.cpp", "graph/b.h"))

    def test_public_headers_include_only_each_other(self):
        self.assertTrue(self.accepts("include/surefuse/a.h", "surefuse/b.h"))
        self.assertFalse(self.accepts("include/surefuse/a.h", "support/b.h"))


class UpdateGenerated(InFolder):
    """A copy of the script keeps its files in the folder, and a stand-in emits one kernel for each case."""

    def update(self, kernel, threads):
        launch = {"grid": [1], "block": [threads], "cluster": [1], "shared_bytes": 0, "parameters": []}
        file = self.write(f"{kernel}.json", json.dumps(launch))
        command = self.write("emit", f'#!/bin/sh\nfor out; do :; done\nmkdir "$out" && cp {file} "$out"\n')
        command.chmod(0o755)
        script = self.write("scripts/generated_code.py", (SCRIPTS / "generated_code.py").read_text())
        return self.script(script, command, "--update")

    def kept(self):
        files = (self.root / "tests" / "generated").glob("*/*")
        return {(each.stem, *json.loads(each.read_text())["block"]) for each in files}

    def test_a_changed_launch_needs_a_new_name(self):
        self.assertEqual(self.update("old", 128).returncode, 0)
        self.assertIn("Raise kInterfaceRevision", self.update("old", 256).stderr)
        self.assertEqual(self.kept(), {("old", 128)})
        self.assertEqual(self.update("new", 256).returncode, 0)
        self.assertEqual(self.kept(), {("new", 256)})


class RunManual(InFolder):
    def passes(self, page, *options):
        self.write("examples/a.txt", "one\n  two\n")
        self.write("benchmarks/b.txt", "")
        self.write("docs/page.md", page)
        return self.script("run_manual.py", *options, "surefuse").returncode == 0

    def test_a_block_must_end_as_it_says(self):
        self.assertTrue(self.passes("<!-- run -->\n```sh\ncat examples/a.txt\n```\n```sh\nfalse\n```\n"))
        self.assertFalse(self.passes("<!-- run -->\n```sh\nfalse\ntrue\n```\n"))
        self.assertFalse(self.passes("<!-- run: status 1 -->\n```sh\ntrue\n```\n"))

    def test_a_quotation_must_be_in_its_file(self):
        self.assertTrue(self.passes("<!-- from: examples/a.txt -->\n```\none\ntwo\n```\n"))
        self.assertFalse(self.passes("<!-- from: examples/a.txt -->\n```\none\nthree\n```\n"))

    def test_a_link_must_lead_to_a_file(self):
        self.assertTrue(self.passes("[a](page.md) [b](../examples) `[c](other.md)`"))
        self.assertFalse(self.passes("[a](other.md)"))

    def test_an_anchor_must_lead_to_a_heading(self):
        self.write("docs/other.md", "# A `scatter`'s sum\n## Limits\n## Limits\n```sh\n# comment\n```\n")
        self.assertTrue(self.passes("# Top\n[a](#top) [b](other.md#a-scatters-sum) [c](other.md#limits-1)"))
        for link in ("#limits", "other.md#top", "other.md#limits-2", "other.md#comment"):
            self.assertFalse(self.passes(f"# Top\n[a]({link})"), link)

    def test_a_saved_file_serves_later_blocks(self):
        page = "<!-- file: c.txt -->\n```\nthree\n```\n<!-- run -->\n```sh\ngrep {} c.txt\n```\n"
        self.assertTrue(self.passes(page.format("three")))
        self.assertFalse(self.passes(page.format("four")))

    def test_shown_output_must_have_been_printed_in_that_order(self):
        page = "<!-- run -->\n```sh\ncat examples/a.txt; echo 3 ms >&2\n```\n<!-- output -->\n```\n{}\n```\n"
        for shown in ("one\ntwo", "one\n\n...\n... ms"):
            self.assertTrue(self.passes(page.format(shown)), shown)
        for shown in ("two\none", "on", "o.e", "... us"):
            self.assertFalse(self.passes(page.format(shown)), shown)

    def test_each_page_runs_either_with_python_or_without(self):
        in_python = "<!-- run -->\n```python\nassert 1 + 1 == {}\n```\n"
        in_shell = "<!-- run -->\n```sh\nfalse\n```\n"
        saved = "<!-- file: a.py -->\n```python\n```\n"
        self.assertTrue(self.passes(in_python.format(2), "--python"))
        for page in (in_python.format(3), saved + in_shell):
            self.assertTrue(self.passes(page))
            self.assertFalse(self.passes(page, "--python"))
        self.assertTrue(self.passes(in_shell, "--python"))


@unittest.skipUnless(shutil.which("clang-tidy"), "needs clang-tidy")
class Tidy(InFolder):
    def tidy(self, *texts):
        sources = [self.write(f"src/{number}.cpp", text) for number, text in enumerate(texts)]
        commands = [{"file": str(path), "command": f"c++ -std=c++20 -o x.o -c {path}"} for path in sources]
        self.write("build/compile_commands.json", json.dumps(commands))
        return self.script("tidy.py", self.root / "build", self.root)

    def test_names_that_clash_only_in_a_batch_pass(self):
        for indent in ("", " "):  # the second clash is not foreseen
            self.assertEqual(
                self.tidy("int same = 1;", "int other = 2;", indent + "int same = 3;").returncode, 0
            )

    def test_a_fault_is_reported_at_its_own_line(self):
        for first in ("int first = 1;", " int same = 1;"):
            result = self.tidy(first, "int same = 2;", "\ntypedef int Old;")
            self.assertEqual(result.returncode, 1)
            self.assertIn("src/2.cpp:2:1: error", result.stdout)


if __name__ == "__main__":
    unittest.main()
