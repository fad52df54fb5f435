"""The sizes that a graph may be called with, as far as Dynamo bounds them: what `precompile` compiles for."""

import itertools
import math
import warnings
from collections.abc import Collection
from dataclasses import dataclass

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from surefuse._torch import sizes
from surefuse._torch.sizes import Values

# Any pass may look at any size, so only planning each call shows which kernels a range needs.
MOST_CALLS = 1 << 16


@dataclass(frozen=True)
class SizeRanges:
    ranges: tuple[tuple[sympy.Symbol, range], ...] = ()
    guards: tuple[sympy.Basic, ...] = ()  # a call that breaks one never reaches the graph

    def combinations(self, symbols: Collection[sympy.Symbol], traced: Values) -> list[Values]:
        """Of those symbols that have a range. The others stay as they were traced."""
        ranges = {symbol: values for symbol, values in self.ranges if symbol in symbols}
        if not ranges:
            return []
        fixed = {symbol: value for symbol, value in traced.items() if symbol not in dict(self.ranges)}
        guards = (guard.xreplace(fixed) for guard in self.guards)
        known = sympy.And(*(guard for guard in guards if guard.free_symbols <= ranges.keys()))
        is_allowed = sizes.as_function(known, tuple(ranges))
        return [
            dict(zip(ranges, map(sympy.Integer, values), strict=True))
            for values in itertools.product(*ranges.values())
            if is_allowed(*values)
        ]


def of_inputs(module: fx.GraphModule) -> SizeRanges:
    """For one of Dynamo's graphs, which takes each symbolic size as an input of its own."""
    values = (node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder"))
    nodes = [value.node for value in values if isinstance(value, torch.SymInt)]
    if not nodes:
        return SizeRanges()
    shape_env = nodes[0].shape_env

    ranges, names, unbounded = {}, {}, []
    for symbol in sorted({symbol for node in nodes for symbol in node.expr.free_symbols}, key=str):
        names[symbol] = _name_of(symbol, shape_env)
        bounds = shape_env.var_to_range[symbol]
        if isinstance(bounds.lower, sympy.Integer) and isinstance(bounds.upper, sympy.Integer):
            ranges[symbol] = range(int(bounds.lower), int(bounds.upper) + 1)
        else:
            unbounded.append(names[symbol])

    advice = "torch._dynamo.mark_dynamic(tensor, axis, min=..., max=...) sets a range"
    if math.prod(each.stop - each.start for each in ranges.values()) > MOST_CALLS:
        listed = ", ".join(f"{names[symbol]} from {each[0]} to {each[-1]}" for symbol, each in ranges.items())
        raise ValueError(
            f"precompile takes at most {MOST_CALLS} combinations of sizes, and there are more with {listed}; "
            + advice
        )
    if unbounded:
        listed = ", ".join(unbounded)
        warnings.warn(f"precompile covers only the present value of {listed}; {advice}", stacklevel=1)
    guards = {shape_env.replace(guard) for guard in shape_env.get_axioms()}
    relevant = (guard for guard in guards if guard.free_symbols & ranges.keys())
    return SizeRanges(tuple(ranges.items()), tuple(sorted(relevant, key=str)))


def _name_of(symbol: sympy.Symbol, shape_env: ShapeEnv) -> str:
    """Such as `L['x'].size()[0]`."""
    sources = shape_env.var_to_sources.get(symbol)
    name = sources[0].name if sources else symbol
    return str(name() if sources and callable(name) else name)  # a method in older releases
