"""Runs clang-tidy on every C++ source of a build, in parallel.

clang-tidy spends most of its time in the standard headers, so sources are joined and checked together,
unless they seem to define the same name. One that draws a message in company is checked again alone.
"""

import argparse
import bisect
import itertools
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BATCH = 24
MESSAGE = re.compile(r"^(?P<file>/.+?):(?P<line>\d+):\d+: (?:error|warning): ", re.MULTILINE)
# What a line that starts in the first column declares: a type, an alias, a function or a variable.
DEFINITION = re.compile(
    r"^(?:(?:struct|class|enum class|enum|#define) (\w+)(?!\w|::)|using (\w+)( = .*)"
    r"|(?!using |namespace )[\w\[][^(={;\n]*[ *&](\w+)(?:\[\w*\])? ?[(={;])",
    re.MULTILINE,
)
NAMESPACE = re.compile(r"^namespace ([\w:]+)", re.MULTILINE)
CODE_GENERATION = re.compile(r"-O|-f(?!openmp)")  # flags that would only keep sources apart

Flags = tuple[str, ...]


def messages_about(source: Path, flags: Flags) -> list[str]:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(source), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    starts = [message.start() for message in MESSAGE.finditer(result.stdout)]
    if result.returncode != 0 and not starts:
        return [f"{source}: clang-tidy failed:\n{result.stdout}{result.stderr}"]
    return [result.stdout[start:end] for start, end in itertools.pairwise([*starts, len(result.stdout)])]


def check(sources: list[Path], flags: Flags) -> list[str]:
    if len(sources) < 2:
        return [message for source in sources for message in messages_about(source, flags)]

    texts = [source.read_text(encoding="utf-8") + "\n" for source in sources]
    last_lines = list(itertools.accumulate(text.count("\n") for text in texts))
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder, "joined.cpp")
        joined.write_text("".join(texts), encoding="utf-8")
        neighbours = sorted({f"-iquote{source.parent}" for source in sources})
        messages = messages_about(joined, (*flags, *neighbours))

    suspects: set[Path] = set()
    in_headers: list[str] = []
    for message in messages:
        place = MESSAGE.match(message)
        if place and place["file"] == str(joined):
            suspects.add(sources[bisect.bisect_left(last_lines, int(place["line"]))])
        else:
            in_headers.append(message)

    alone = [message for source in sorted(suspects) for message in messages_about(source, flags)]
    if not any("clang-diagnostic-error" in message for message in messages):
        return alone + in_headers
    # The batch did not compile, so the others have not been judged.
    others = [source for source in sources if source not in suspects]
    half = 0 if suspects else len(others) // 2
    return alone + check(others[:half], flags) + check(others[half:], flags)


def definitions_in(source: Path) -> dict[str, str]:
    """Each name with what it means. Only aliases can mean the same in two sources."""
    text = source.read_text(encoding="utf-8")
    namespace = "".join(NAMESPACE.findall(text)[:1])
    return {
        f"{namespace}::{kind}{alias}{other}": meaning or str(source)
        for kind, alias, meaning, other in DEFINITION.findall(text)
    }


def without_clashes(sources: list[Path]) -> list[list[Path]]:
    """Puts each source in the first batch that has room, and gives none of its names another meaning."""
    packed: list[tuple[list[Path], dict[str, str]]] = []
    for source in sources:
        ours = definitions_in(source)
        for members, theirs in packed:
            if len(members) < BATCH and all(theirs.get(name, ours[name]) == ours[name] for name in ours):
                members.append(source)
                theirs.update(ours)
                break
        else:
            packed.append(([source], ours))
    return [members for members, _ in packed]


def batches(build: Path, under: list[Path]) -> list[tuple[list[Path], Flags]]:
    groups: dict[Flags, list[Path]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        is_ours = not source.is_relative_to(build) and "site-packages" not in source.parts  # nanobind's
        if not is_ours or not any(source.is_relative_to(path) for path in under):
            continue
        words = shlex.split(entry["command"])
        flags = [word for word in words[1 : words.index("-o")] if not CODE_GENERATION.match(word)]
        groups.setdefault((*flags, "-Wno-unknown-warning-option"), []).append(source)
    work = [(batch, flags) for flags, sources in groups.items() for batch in without_clashes(sorted(sources))]
    return sorted(work, key=lambda item: -len(item[0]))  # the longest first, so that the jobs end together


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that CMake has configured")
    parser.add_argument(
        "paths", type=Path, nargs="*", default=[ROOT], help="check only the sources under these"
    )
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    work = batches(options.build.resolve(), [path.resolve() for path in options.paths])
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(lambda batch: check(*batch), work)
        messages = sorted({message for result in results for message in result})
    print("".join(messages), end="")
    print(f"clang-tidy: {sum(len(sources) for sources, _ in work)} sources, {len(messages)} messages")
    return 1 if messages or not work else 0


if __name__ == "__main__":
    sys.exit(main())
