"""Checks which folders include from which.

A folder of src/ may include the public headers, itself, and the folders before it in CMakeLists.txt's
SUREFUSE_FOLDERS. The simulator stands apart: it knows only support/, and few folders know it.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "surefuse"
MAY_INCLUDE_SIM = {"sim", "backend", "check", "intercept", "stand_ins", "cli"}
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def folder_order(root: Path) -> list[str]:
    listed = re.search(r"set\(SUREFUSE_FOLDERS\s([^)]*)\)", (root / "CMakeLists.txt").read_text())
    if listed is None:
        sys.exit("CMakeLists.txt does not set SUREFUSE_FOLDERS")
    return [*listed.group(1).split(), "stand_ins", "cli"]


def allowed_in(folder: str, order: list[str]) -> set[str]:
    earlier = {"support", "sim"} if folder == "sim" else set(order[: order.index(folder) + 1])
    if folder not in MAY_INCLUDE_SIM:
        earlier.discard("sim")
    return earlier | {PUBLIC}


def faults_under(folder: Path, allowed: set[str]) -> Iterator[str]:
    for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cpp")]):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            include = INCLUDE.match(line)
            if include is None:
                continue
            parts = include.group(1).split("/")
            if parts[0] not in allowed or ".." in parts:
                yield f"{path}:{number}: {folder.name}/ may not include {include.group(1)}"


def faults(root: Path) -> Iterator[str]:
    order = folder_order(root)
    yield from faults_under(root / "include" / PUBLIC, {PUBLIC})
    for folder in sorted(path for path in (root / "src").iterdir() if path.is_dir()):
        if folder.name in order:
            yield from faults_under(folder, allowed_in(folder.name, order))
        else:
            yield f"{folder}: not in SUREFUSE_FOLDERS"


def main() -> int:
    found = list(faults(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
