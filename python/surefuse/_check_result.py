"""What `surefuse.check` and `surefuse.simulate` found."""

import dataclasses
from typing import Any


@dataclasses.dataclass(repr=False)
class CheckResult:
    """True if the kernels passed. Each finding is as in the JSON of `surefuse check`, and has a "kind"."""

    passed: bool
    findings: list[dict[str, Any]]
    text: str
    outputs: list[Any] = dataclasses.field(default_factory=list, compare=False)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        kinds = dict.fromkeys(finding["kind"] for finding in self.findings if not finding.get("allowed"))
        return "<passed>" if self.passed else f"<failed: {', '.join(kinds)}>"
