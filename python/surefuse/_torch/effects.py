"""Which nodes do more than give a value, so that nothing may be moved across them."""

import operator
from typing import Any

import torch
from torch import fx

_COLLECTIVES = ("c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor", "symm_mem")
_TOKEN_OPERATOR = "with_effects"
_WRAPPERS = {_TOKEN_OPERATOR: 1, "auto_functionalized": 0, "auto_functionalized_v2": 0}


def has_effect(node: fx.Node) -> bool:
    """Mutations, waits, prints, assertions and collectives, also in the body of a `cond`."""
    if node.op != "call_function" or "has_effect" in node.meta:
        return bool(node.meta.get("has_effect"))
    target = wrapped_operator(node)
    if takes_token(node) or getattr(target, "namespace", None) in _COLLECTIVES:
        return True
    if target in fx.node._side_effectful_functions or node.is_impure(impure_random=False):
        return True
    return any(has_effect(each) for body in _bodies(node) for each in body.graph.nodes)


def takes_token(node: fx.Node) -> bool:
    """AOTAutograd orders such nodes by an empty tensor, which is their first operand and first result."""
    return higher_order_name(node) == _TOKEN_OPERATOR


def wrapped_operator(node: fx.Node) -> Any:
    """The operator that the user called, which AOTAutograd may have wrapped to make it look pure."""
    position = _WRAPPERS.get(higher_order_name(node))
    return node.meta.get("operator", node.target) if position is None else node.args[position]


def name_of(node: fx.Node) -> str:
    """That of the operator which gives it, such as `aten.mm.default`."""
    while node.target is operator.getitem:
        node = node.args[0]
    target = wrapped_operator(node)
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    return f"{getattr(target, 'namespace', 'python')}.{getattr(target, '__name__', target)}"


def is_random(node: fx.Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    for position, parameter in enumerate(node.target._schema.arguments):
        if parameter.name == "dropout_p":  # attention has the tag even without dropout
            given = node.args[position] if position < len(node.args) else node.kwargs.get("dropout_p", 0)
            return bool(given != 0)
    return True


def inline_control_dependencies(graph: fx.Graph) -> None:
    """`control_deps` orders a wait by passing tensors through it, which hides that they share memory.

    We keep the order of effects anyway.
    """
    for node in [each for each in graph.nodes if higher_order_name(each) == "control_deps"]:
        (body,) = _bodies(node)
        operands = dict(zip(body.graph.find_nodes(op="placeholder"), node.args[2:], strict=True))
        with graph.inserting_before(node):
            results = graph.graph_copy(body.graph, operands)
        for user in list(node.users) if isinstance(results, (tuple, list)) else ():
            if user.target is operator.getitem:
                _replace(user, results[user.args[1]])
        _replace(node, results[0] if isinstance(results, (tuple, list)) else results)


def _replace(node: fx.Node, value: Any) -> None:
    for user in list(node.users):
        user.args, user.kwargs = fx.map_arg(
            (user.args, user.kwargs), lambda each: value if each is node else each
        )
    node.graph.erase_node(node)


def higher_order_name(node: fx.Node) -> str:
    return str(node.target.name()) if isinstance(node.target, torch._ops.HigherOrderOperator) else ""


def _bodies(node: fx.Node) -> list[fx.GraphModule]:
    if not higher_order_name(node):
        return []
    names = (each.target for each in node.all_input_nodes if each.op == "get_attr")
    attributes = (operator.attrgetter(name)(node.graph.owning_module) for name in names)
    return [each for each in attributes if isinstance(each, fx.GraphModule)]
