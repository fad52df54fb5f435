"""What a program takes for granted about its symbolic sizes.

A trace relies on guards that its expressions do not show: `N // 2` may be known to be 1, and broadcast, or
to equal `M // 2`. So a program is written with the sizes of one call in hand, and serves all like it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import sympy
from torch.utils._sympy.functions import FloorDiv

from surefuse._torch import sizes

_Facts = frozenset[tuple[sympy.Expr, int]]


@dataclass(frozen=True)
class Specialization:
    constants: _Facts = frozenset()  # sizes that are written as numbers
    # Sizes that are written as a multiple of a symbol, which makes `N // 2` exact, or `N` negative.
    factors: _Facts = frozenset()


@dataclass
class SizeUses:
    """The symbolic sizes that operations mention."""

    symbols: set[sympy.Symbol] = field(default_factory=set)
    extents: set[sympy.Expr] = field(default_factory=set)
    functions: set[sympy.Expr] = field(default_factory=set)  # one that the language lacks becomes a symbol
    divisions: set[tuple[sympy.Symbol, int]] = field(default_factory=set)  # of a symbol, by a constant

    @staticmethod
    def union(parts: Iterable["SizeUses"]) -> "SizeUses":
        whole = SizeUses()
        for part in parts:
            for name, members in vars(part).items():
                vars(whole)[name] |= members
        return whole

    def specializations(self, values: sizes.Values) -> Iterator[Specialization]:
        """Those that hold for these values, each of which settles more than the last. Some may have none."""

        def evaluated(expressions: set[sympy.Expr]) -> dict[sympy.Expr, int]:
            known = (each for each in expressions if each.free_symbols <= values.keys())
            return {each: sizes.evaluate(each, values) for each in known}

        # Only a literal 1 broadcasts, and only a literal 0 is known to be empty.
        extents = evaluated(self.extents)
        degenerate = frozenset(each for each in extents.items() if each[1] in (0, 1))
        signed = evaluated(self.symbols | self.functions)
        signs = {size: -1 for size, value in signed.items() if value < 0}
        factors = dict(signs)
        for symbol, divisor in self.divisions:
            if symbol in signed and signed[symbol] % divisor == 0:
                factors[symbol] = math.lcm(factors.get(symbol, 1), divisor) * signs.get(symbol, 1)
        literals = {size: value for size, value in signed.items() if _restates_a_literal(size)}
        # A guard may have equated other extents with those, and the language refuses to equate a symbol.
        equated = frozenset(each for each in extents.items() if each[1] in literals.values())
        constants = degenerate | frozenset(literals.items())
        yield Specialization(constants | equated, frozenset(factors.items()))
        # Nor does it equate two symbols, but it checks at each call that two quotients are equal.
        yield Specialization(constants, frozenset(signs.items()))
        yield Specialization(degenerate | frozenset(signed.items()))


def _restates_a_literal(size: sympy.Expr) -> bool:
    """PyTorch traces the last size of `x.view(-1, 64)` as `N // (N // 64)`."""
    if not (isinstance(size, FloorDiv) and isinstance(size.divisor, FloorDiv)):
        return False
    is_multiple = size.base.as_content_primitive()[1] == size.divisor.base.as_content_primitive()[1]
    return bool(is_multiple and size.divisor.divisor.is_Integer)
