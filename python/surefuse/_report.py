"""What the `torch.compile` backend has done in this process."""

from collections import Counter
from dataclasses import dataclass

from surefuse import _native


@dataclass
class Region:
    """Operators that run as one program."""

    name: str
    device: str
    operators: tuple[str, ...]  # without the views
    # These are so far: a call with new shapes may change them.
    compile_seconds: float = 0.0
    kernels: tuple[str, ...] = ()
    launches: int = 0  # in one call
    traffic: tuple[tuple[str, int], ...] = ()  # for each of those, its kernel and the bytes that it moves


@dataclass(frozen=True)
class Fallback:
    """An operator that was left to PyTorch."""

    operator: str
    reason: str
    source: str = ""  # the user's file and line
    may_vary: bool = True  # it is in a forward graph, and PyTorch may round a row by the batch that it is in

    def __str__(self) -> str:
        return f"{self.operator}: {self.reason}" + (f" ({self.source})" if self.source else "")


@dataclass(frozen=True)
class Report:
    regions: tuple[Region, ...]
    fallbacks: tuple[Fallback, ...]  # without views, and without the libraries
    libraries: tuple[Fallback, ...] = ()  # matrix products, convolutions and attention
    launches: int = 0

    @property
    def kernels(self) -> int:
        return len({(region.device, name) for region in self.regions for name in region.kernels})

    @property
    def batch_invariant(self) -> bool:
        """Whether every forward graph gives a row the same bits in any batch."""
        return not self._varying()

    def _varying(self) -> list[str]:
        return [each.operator for each in (*self.libraries, *self.fallbacks) if each.may_vary]

    def __str__(self) -> str:
        fused = sum(len(region.operators) for region in self.regions)
        lines = [
            f"regions: {len(self.regions)}, with {fused} operators; fallbacks: {len(self.fallbacks)}; "
            f"kernels: {self.kernels}; launches: {self.launches}"
        ]
        sections = {
            "Regions": map(_describe, self.regions),
            "Left to PyTorch": map(str, self.fallbacks),
            "Left to libraries": (each.operator for each in self.libraries),
            "Bits may depend on the batch": self._varying(),
        }
        for heading, items in sections.items():
            if counts := Counter(items):
                lines += ["", f"{heading}:", *(f"{count:4} x {line}" for line, count in counts.items())]
        return "\n".join(lines)

    __repr__ = __str__


def _describe(region: Region) -> str:
    return f"{region.name} on {region.device}, in {region.launches} launches: {_tally(region.operators)}"


def _tally(operators: tuple[str, ...]) -> str:
    counts = Counter(operator.split(".")[1] for operator in operators)
    return ", ".join(name if count == 1 else f"{name} ({count})" for name, count in counts.items())


REGIONS: list[Region] = []
FALLBACKS: list[Fallback] = []
LIBRARIES: list[Fallback] = []
_launches_cleared = 0


def report(clear: bool = False) -> Report:
    """What `torch.compile` has given to Surefuse so far. With `clear`, the next report starts from here."""
    global _launches_cleared
    launches = _native.launch_count()
    result = Report(tuple(REGIONS), tuple(FALLBACKS), tuple(LIBRARIES), launches - _launches_cleared)
    if clear:
        del REGIONS[:], FALLBACKS[:], LIBRARIES[:]
        _launches_cleared = launches
    return result
