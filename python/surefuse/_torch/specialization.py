"""What a program takes for granted about its symbolic sizes.

A trace relies on guards that its expressions do not show: `N // 2` may be known to be 1, and broadcast, or
to equal `M // 2`. So a program is written with the sizes of one call in hand, and serves all like it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import sympy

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
        # `N // (N // 64)` is a number if N is a multiple of 64, and a guard may have equated others with it.
        multiples = {size: factor * size for size, factor in factors.items() if size.is_Symbol}
        numbers = {value for each, value in extents.items() if _becomes_a_number(each, multiples)}
        equated = frozenset(each for each in extents.items() if each[1] in numbers)
        yield Specialization(degenerate | equated, frozenset(factors.items()))
        # The language refuses to equate two symbols, but checks at each call that two quotients are equal.
        yield Specialization(degenerate, frozenset(signs.items()))
        yield Specialization(degenerate | frozenset(signed.items()))


def _becomes_a_number(size: sympy.Expr, replacements: dict[sympy.Expr, sympy.Expr]) -> bool:
    return not size.is_Integer and size.xreplace(replacements).is_Integer
