"""Checks the manual's links and quotations, and runs its examples.

A comment on the line before a block of code says what to do with it:

    <!-- run -->            run it, as shell commands or as Python; it must succeed
    <!-- run: status 1 -->  it must end with that status
    <!-- output -->         the last run printed these lines in this order; `...` stands for any text
    <!-- file: NAME -->     save it under that name, for later blocks
    <!-- from: PATH -->     that file of the repository has these lines, whatever their indent

The blocks of a page run in turn in one scratch folder, which has the examples and the benchmarks.
A page that runs or saves Python needs the package and PyTorch, so its examples run only with --python.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(
    r"^<!-- (?P<action>run|output|file|from)(?:: (?:status )?(?P<argument>\S+))? -->\n"
    r"```(?P<language>\w*)\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]+))?[^)]*\)")
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
INLINE_CODE = re.compile(r"`[^`\n]*`")


@dataclass(frozen=True)
class Block:
    place: str  # the page and line
    action: str
    argument: str
    language: str
    code: str


def blocks_of(page: Path) -> Iterator[Block]:
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield Block(f"{page}:{line}", **match.groupdict(default=""))


def prose_of(page: Path) -> str:
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them: a heading that comes again gets -1, -2 and so on."""
    headings = HEADING.findall(prose_of(page))
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{turn}" if turn else name for name, count in counts.items() for turn in range(count)}


def broken_links(page: Path) -> Iterator[str]:
    for path, anchor in LINK.findall(INLINE_CODE.sub("", prose_of(page))):
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{page}: the link to {path} leads nowhere"
        elif anchor and target.suffix == ".md" and anchor not in anchors_of(target):
            yield f"{page}: {target.name} has no heading for #{anchor}"


def without_indents(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines())


def wrong_quotations(blocks: list[Block], root: Path) -> Iterator[str]:
    for block in blocks:
        if block.action == "from":
            source = (root / block.argument).read_text(encoding="utf-8")
            if without_indents(block.code) not in without_indents(source):
                yield f"{block.place}: {block.argument} does not have these lines"


def first_missing_line(expected: str, printed: str) -> str | None:
    lines = iter(without_indents(printed).splitlines())
    for line in without_indents(expected).splitlines():
        pattern = ".*".join(map(re.escape, line.split("...")))
        if line not in ("", "...") and not any(re.fullmatch(pattern, each) for each in lines):
            return line
    return None


def run(block: Block, folder: Path) -> subprocess.CompletedProcess[str]:
    words = ["bash", "-e", "-o", "pipefail", "-c", block.code]
    if block.language == "python":
        (folder / "example.py").write_text(block.code, encoding="utf-8")  # Triton reads its kernels' source
        words = [sys.executable, "example.py"]
    return subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def failed_examples(blocks: list[Block], root: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("examples", "benchmarks"):
            shutil.copytree(root / folder, Path(scratch, folder))
        printed = ""
        for block in blocks:
            if block.action == "file":
                Path(scratch, block.argument).write_text(block.code, encoding="utf-8")
            elif block.action == "run":
                result = run(block, Path(scratch))
                printed = result.stdout
                if result.returncode != int(block.argument or 0):
                    yield f"{block.place}: ended with status {result.returncode}\n{printed}"
            elif block.action == "output" and (line := first_missing_line(block.code, printed)):
                yield f"{block.place}: the output lacks '{line}'\n{printed}"


def faults_of(page: Path, root: Path, python: bool) -> Iterator[str]:
    blocks = list(blocks_of(page))
    yield from broken_links(page)
    yield from wrong_quotations(blocks, root)
    needs_python = any(block.language == "python" and block.action in ("run", "file") for block in blocks)
    if needs_python == python:
        yield from failed_examples(blocks, root)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--python", action="store_true", help="run the pages with Python, and not the others")
    parser.add_argument("surefuse", type=Path, help="the command")
    parser.add_argument("left_out", nargs="*", help="pages to leave out")
    options = parser.parse_args()

    programs = [options.surefuse.resolve(), *([Path(sys.executable)] if options.python else [])]
    os.environ["PATH"] = os.pathsep.join([*(str(each.parent) for each in programs), os.environ["PATH"]])
    root = Path.cwd()
    pages = {*root.glob("*.md"), *root.glob("docs/**/*.md")} - {root / page for page in options.left_out}
    faults = [fault for page in sorted(pages) for fault in faults_of(page, root, options.python)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults or not pages else 0


if __name__ == "__main__":
    sys.exit(main())
