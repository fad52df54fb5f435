"""Draws docs/whole_models.svg, the README's plot, from the manual's table of whole models."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


def speeds() -> dict[str, float]:
    """The first table's column "Speed"."""
    page = (DOCS / "reference" / "performance.md").read_text(encoding="utf-8")
    table = next(block for block in page.split("\n\n") if block.startswith("| Job |"))
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    column = header.index("Speed")
    return {row[0]: float(row[column]) for row in rows}


def main() -> None:
    jobs = sorted(speeds().items(), key=lambda job: job[1])
    # Text stays text, and the same table gives the same file.
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "surefuse", "font.size": 9})
    figure = Figure(figsize=(6.5, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(*zip(*jobs, strict=True), color="#2a6fb0"), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linestyle="--", linewidth=1)
    axes.set_xlabel("Times as fast as Inductor's better mode (dashed), on an H200")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "whole_models.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
