"""What the `torch.compile` backend has done in this process."""

from collections import Counter
from dataclasses import dataclass


@dataclass
class Region:
    """Operators that run as one program."""

    name: str
    device: str
    operators: tuple[str, ...]  # without the views
    compile_seconds: float = 0.0  # so far: a call with new shapes may add to it


@dataclass(frozen=True)
class Fallback:
    """An operator that was left to PyTorch, and is no matrix product, convolution, attention or view."""

    operator: str
    reason: str

    def __str__(self) -> str:
        return f"{self.operator}: {self.reason}"


@dataclass(frozen=True)
class Report:
    regions: tuple[Region, ...]
    fallbacks: tuple[Fallback, ...]

    def __str__(self) -> str:
        fused = sum(len(region.operators) for region in self.regions)
        lines = [f"regions: {len(self.regions)}, with {fused} operators; fallbacks: {len(self.fallbacks)}"]
        alike = Counter(f"{each.name} on {each.device}: {_tally(each.operators)}" for each in self.regions)
        for heading, counts in (("Regions", alike), ("Left to PyTorch", Counter(map(str, self.fallbacks)))):
            if counts:
                lines += ["", f"{heading}:", *(f"{count:4} x {line}" for line, count in counts.items())]
        return "\n".join(lines)

    __repr__ = __str__


def _tally(operators: tuple[str, ...]) -> str:
    counts = Counter(operator.split(".")[1] for operator in operators)
    return ", ".join(name if count == 1 else f"{name} ({count})" for name, count in counts.items())


REGIONS: list[Region] = []
FALLBACKS: list[Fallback] = []


def report() -> Report:
    """The regions that `torch.compile` has given to Surefuse so far, and each fallback with its reason."""
    return Report(tuple(REGIONS), tuple(FALLBACKS))
