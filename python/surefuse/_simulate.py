"""`surefuse.simulate`: runs the Triton launches of any Python code in the simulator."""

import contextlib
from collections.abc import Iterable, Iterator

from surefuse import _native
from surefuse._check_result import CheckResult


@contextlib.contextmanager
def simulate(
    target: str = "sm_90", raises: bool = True, allow: str | Iterable[str] = ()
) -> Iterator[CheckResult]:
    """Within it, Triton's launches on CPU tensors run in the simulator, and write their results back.

    At the end, a finding raises `surefuse.Error` unless `raises` is false. Those that `allow` names, as
    "race" or "race@kernels.py:40", are reported without failing.
    """
    from surefuse._triton import driver, simulation

    session = simulation.Simulation(target, waivers_of(allow))
    try:
        with driver.intercepting(target, session), session.unwritten:
            yield session.result
    except Exception as error:
        if not session.result and hasattr(error, "add_note"):  # the findings are the likely cause
            error.add_note(session.result.text)
        raise
    if raises and not session.result:
        raise _native.Error(session.result.text)


def waivers_of(allow: str | Iterable[str]) -> list[str]:
    waivers = [allow] if isinstance(allow, str) else list(allow)
    for waiver in waivers:
        _native.check_waiver(waiver)
    return waivers
