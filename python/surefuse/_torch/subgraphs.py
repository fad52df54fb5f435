"""The bodies of `torch.cond`, `while_loop` and nested compile regions, each compiled as a graph."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import fx

from surefuse._torch import effects

Body = Callable[[list[Any]], Any]
Compiled = TypeVar("Compiled", bound=Body)


def _cond(predicate: Any, if_true: Body, if_false: Body, operands: Sequence[Any]) -> Any:
    return (if_true if predicate else if_false)(list(operands))


def _while_loop(condition: Body, body: Body, carried: Sequence[Any], others: Sequence[Any]) -> Any:
    """Its results share no memory with its operands, even after no iteration."""
    values = None
    while _only(condition([*(values or carried), *others])):
        values = body([*(values or carried), *others])
    return tuple(values or (each.clone() if isinstance(each, torch.Tensor) else each for each in carried))


def _only(result: Any) -> Any:
    return result[0] if isinstance(result, (tuple, list)) else result


def _invoke_subgraph(body: Body, identifier: str, *operands: Any) -> Any:
    return body(list(operands))


_RUNNERS = {"cond": _cond, "while_loop": _while_loop, "invoke_subgraph": _invoke_subgraph}


def is_compiled(node: fx.Node) -> bool:
    return node.target in _RUNNERS.values()


def compile_bodies(
    graph: fx.Graph, module: fx.GraphModule, compile_body: Callable[[fx.GraphModule], Compiled]
) -> dict[str, Compiled]:
    """Gives the functions, by the names of the attributes that the graph now reads them from."""
    bodies: dict[str, Compiled] = {}

    @functools.cache
    def name_of(body: fx.GraphModule) -> str:
        name = f"compiled_body_{len(bodies)}"
        bodies[name] = compile_body(body)
        return name

    def compiled(operand: fx.Node) -> fx.Node:
        body = operator.attrgetter(operand.target)(module) if operand.op == "get_attr" else None
        return graph.create_node("get_attr", name_of(body)) if isinstance(body, fx.GraphModule) else operand

    for node in list(graph.nodes):
        runner = _RUNNERS.get(effects.higher_order_name(node))
        if runner and not node.kwargs:
            with graph.inserting_before(node):
                call = graph.call_function(runner, fx.map_arg(node.args, compiled))
            call.meta = {**node.meta, "operator": node.target, "has_effect": effects.has_effect(node)}
            node.replace_all_uses_with(call)
            graph.erase_node(node)
    return bodies
