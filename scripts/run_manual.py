"""Runs the manual's examples.

    run_manual.py SUREFUSE [PAGE TO LEAVE OUT...]

A comment on the line before a block of code says what must hold of it:

    <!-- run -->            its shell commands succeed
    <!-- run: status 1 -->  they end with that status
    <!-- from: PATH -->     that file has its lines, whatever their indent

The blocks of a page run in turn in one scratch folder, which has the examples and the benchmarks.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

BLOCK = re.compile(
    r"^<!-- (?:run(?:: status (?P<status>\d))?|from: (?P<source>\S+)) -->\n```\w*\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]+)[^)]*\)")
FENCED = re.compile(r"^```.*?^```$|`[^`\n]*`", re.MULTILINE | re.DOTALL)


def without_indents(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines())


def faults_of(page: Path, root: Path, command: Path) -> Iterator[str]:
    text = page.read_text(encoding="utf-8")
    for target in LINK.findall(FENCED.sub("", text)):
        if not (page.parent / target).exists():
            yield f"{page}: the link to {target} leads nowhere"

    environment = {**os.environ, "PATH": f"{command.parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("examples", "benchmarks"):
            shutil.copytree(root / folder, Path(scratch, folder))
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start()) + 1
            if block["source"]:
                source = (root / block["source"]).read_text(encoding="utf-8")
                if without_indents(block["code"]) not in without_indents(source):
                    yield f"{page}:{line}: {block['source']} does not have these lines"
                continue
            shell = ["bash", "-e", "-o", "pipefail", "-c", block["code"]]
            result = subprocess.run(shell, cwd=scratch, env=environment, capture_output=True, text=True)
            if result.returncode != int(block["status"] or 0):
                yield f"{page}:{line}: ended with status {result.returncode}\n{result.stdout}{result.stderr}"


def main() -> int:
    root = Path.cwd()
    command = Path(sys.argv[1]).resolve()
    pages = sorted({*root.glob("*.md"), *root.glob("docs/**/*.md")} - {root / page for page in sys.argv[2:]})
    faults = [fault for page in pages for fault in faults_of(page, root, command)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults or not pages else 0


if __name__ == "__main__":
    sys.exit(main())
