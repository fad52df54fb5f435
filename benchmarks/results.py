"""The suite's figures: as JSON, as a table with a summary, and as a plot."""

import dataclasses
import json
import statistics
from collections.abc import Callable
from pathlib import Path

OURS = ("surefuse", "portable", "dynamic")
PEERS = ("eager", "inductor", "tuned", "deterministic")

_FORMAT_VERSION = 1
# When a case counts as lost: by a ratio, and by microseconds.
_MARGINS = {"cuda": (1.05, 0.5), "cpu": (1.10, 0.0)}


@dataclasses.dataclass
class Result:
    case: str
    bytes_moved: int = 0
    microseconds: dict[str, float] = dataclasses.field(default_factory=dict)
    compile_seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    first_call_seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    errors: dict[str, str] = dataclasses.field(default_factory=dict)
    set: str = ""

    @property
    def group(self) -> str:
        """Its set and, on the CPU, whether the cache holds it."""
        place = self.case.rpartition("/")[2]
        return f"{self.set}/{place}" if place in ("in", "out") else self.set

    def time_of(self, name: str) -> float | None:
        """A wrong result of ours has no time. "best peer" is the least of the peers'."""
        if name == "best peer":
            return min((self.microseconds[peer] for peer in PEERS if peer in self.microseconds), default=None)
        return None if name in OURS and name in self.errors else self.microseconds.get(name)

    def ratio(self, numerator: str, denominator: str) -> float | None:
        above, below = self.time_of(numerator), self.time_of(denominator)
        return above / below if above and below else None


@dataclasses.dataclass
class Run:
    command: str
    device: str
    hardware: str
    contenders: list[str]
    results: list[Result]

    def save(self, folder: Path) -> None:
        record = {"version": _FORMAT_VERSION, **dataclasses.asdict(self)}
        (folder / "results.json").write_text(json.dumps(record, indent=1) + "\n")
        (folder / "table.md").write_text(self.table())

    def row(self, result: Result) -> str:
        times = [_figure(result.time_of(name), ".1f") for name in ("copy", *self.contenders)]
        ratios = [result.ratio("surefuse", "copy"), result.ratio("best peer", "surefuse")]
        milliseconds = 1e3 * result.compile_seconds.get("surefuse", 0)
        return _row(
            [result.case, *times, *(_figure(each, ".2f") for each in ratios), _figure(milliseconds, ".0f")]
        )

    def heading(self) -> str:
        columns = ["Case", "copy", *self.contenders, "surefuse / copy", "best peer / surefuse", "compile, ms"]
        return f"{_row(columns)}\n|---|{'--:|' * (len(columns) - 1)}"

    def table(self) -> str:
        title = f"`{self.command}`\n\n{self.hardware}. Microseconds a call.\n"
        return "\n".join([title, self.heading(), *map(self.row, self.results), "", self.summary()])

    def summary(self) -> str:
        lines = []
        pairs = [(name, "copy") for name in (*self.contenders, "best peer")]
        pairs += [("best peer", "surefuse"), ("inductor", "portable"), ("dynamic", "surefuse")]
        pairs += [("eager", "surefuse"), ("deterministic", "surefuse")] * ("deterministic" in self.contenders)
        for above, below in pairs:
            if ratios := [ratio for each in self.results if (ratio := each.ratio(above, below))]:
                mean = statistics.geometric_mean(ratios)
                lines.append(f"{above} / {below}: {mean:.3f}, the geometric mean of {len(ratios)} cases")
        lines += self._means_by_group()
        lines += self._medians("to compile, without PyTorch's tracing", lambda each: each.compile_seconds)
        lines += self._medians("of a first call", lambda each: each.first_call_seconds)
        if any(each.time_of("best peer") for each in self.results):
            lost = [each.case for each in self.results if self._is_lost(each)]
            lines.append(f"Lost to a peer: {', '.join(lost) or 'none'}")
        for each in self.results:
            lines += [f"FAILED {each.case}, {name}: {text.strip()}" for name, text in each.errors.items()]
        return "".join(f"- {line}\n" for line in lines)

    def _means_by_group(self) -> list[str]:
        groups: dict[str, list[float]] = {}
        for each in self.results:
            if ratio := each.ratio("best peer", "surefuse"):
                groups.setdefault(each.group, []).append(ratio)
        return [
            f"{name}: best peer / surefuse {statistics.geometric_mean(ratios):.3f} over {len(ratios)} cases, "
            f"and at least {min(ratios):.2f}"
            for name, ratios in groups.items()
        ]

    def _medians(self, what: str, seconds_of: Callable[[Result], dict[str, float]]) -> list[str]:
        medians = []
        for name in self.contenders:
            if values := [seconds_of(each)[name] for each in self.results if name in seconds_of(each)]:
                medians.append(f"{name} {1e3 * statistics.median(values):.0f} ms")
        return [f"Median time {what}: {', '.join(medians)}"] if medians else []

    def _is_lost(self, result: Result) -> bool:
        ours, peer = result.time_of("surefuse"), result.time_of("best peer")
        ratio, microseconds = _MARGINS[self.device]
        return peer is not None and (ours is None or ours > max(peer * ratio, peer + microseconds))

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 1.5 + 0.22 * len(self.results)), layout="constrained")
        axes = figure.subplots()
        rows = range(len(self.results))
        for name, marker in zip((*OURS, *PEERS), "oD^x+12", strict=True):
            if name in self.contenders:
                ratios = [each.ratio(name, "copy") or float("nan") for each in self.results]
                axes.plot(ratios, rows, marker, label=name, zorder=3 if name == "surefuse" else 2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_yticks(rows, [each.case for each in self.results], fontsize=8)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_xlabel("Time over that of a copy of the same bytes (lower is better)")
        axes.grid(alpha=0.3)
        figure.suptitle(self.hardware, fontsize=10)
        figure.legend(loc="outside lower center", ncols=len(self.contenders))
        figure.savefig(path, dpi=120)


def _figure(value: float | None, style: str) -> str:
    return format(value, style) if value else ""


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
