"""Has PyTorch's min-cut partitioner choose what the backward pass saves, and keeps eager's meaning.

The partitioner takes for granted that computing a value again gives the same value. That is not so if it is
random, or if an input that it was made from has been overwritten since, by the graph or during a wait.
"""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._functorch import config, partitioners
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx.experimental.symbolic_shapes import statically_known_true

from surefuse._torch import aliasing, duplicates, effects, log_softmax, products, streams
from surefuse._torch.rules import DECOMPOSED, RULES, Kind, rule_for

aten = torch.ops.aten

# Beside the elementwise ones. The gradient of a softmax goes over the same rows, in the same kernel.
_RECOMPUTED = (
    log_softmax.STATISTICS,
    aten._softmax,
    aten._safe_softmax,
    aten._native_batch_norm_legit_no_training,
)


def partition(
    policy: products.Policy,
    weights: set[int],
    joint: fx.GraphModule,
    inputs: Any,
    *,
    num_fwd_outputs: int,
    **options: Any,
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The forward and the backward graph. Only an optimizer overwrites the inputs at `weights`."""
    primals = joint.graph.find_nodes(op="placeholder")
    volatile = _volatile_inputs(joint.graph, weights)
    names = {node.name for node in volatile}
    # These cost a copy to save, and are not free as weights are.
    free = options.get("static_lifetime_input_indices") or ()
    options["static_lifetime_input_indices"] = [each for each in free if primals[each] not in volatile]
    waits = list(filter(_is_wait, joint.graph.nodes))
    _keep_in_their_pass(waits)
    with (
        # Equal expressions on either side of a wait, or on two streams, are not one value.
        config.patch(cse=config.cse and not waits and not streams.are_used(joint.graph)),
        mock.patch.object(partitioners, "fx_graph_cse", duplicates.merged),
        _extending("get_default_op_list", _with_our_operators),
        _extending("choose_saved_values_set", functools.partial(_past_epilogues, policy)),
        _extending("choose_saved_values_set", functools.partial(_with_unrepeatable_values, names)),
        _extending("reordering_to_mimic_autograd_engine", _unless_a_wait_is_lost),
    ):
        forward, backward = partitioners.min_cut_rematerialization_partition(
            joint, inputs, num_fwd_outputs=num_fwd_outputs, **options
        )
    written_later = {node.name for node in _overwritten_inputs(backward.graph)}
    _save_copies(forward, num_fwd_outputs, names - written_later)
    return forward, backward


def _extending(name: str, extend: Callable[..., Any]) -> contextlib.AbstractContextManager[Any]:
    """The partitioner has no hooks. Dynamo's lock keeps other compilations out meanwhile."""
    original = getattr(partitioners, name)
    return mock.patch.object(
        partitioners,
        name,
        lambda *arguments, **keywords: extend(original(*arguments, **keywords), *arguments),
    )


def _with_our_operators(types: Any) -> Any:
    """Around an operator that it does not know to fuse, the partitioner would compute nothing again."""
    for packet in (*(each for each, rule in RULES.items() if rule.kind is not Kind.PRODUCT), *DECOMPOSED):
        types.fusible_ops.add(packet)
    for packet in (*_RECOMPUTED, *(each for each, rule in RULES.items() if rule.kind is Kind.ELEMENTWISE)):
        types.recomputable_ops.add(packet)
    return types


def _past_epilogues(
    policy: products.Policy, saved: list[fx.Node], graph: fx.Graph, nodes: Any, *rest: Any
) -> list[fx.Node]:
    """The partitioner takes a product to be in memory anyway, where ours stores only what follows from it."""

    def end_of_epilogue(product: fx.Node) -> fx.Node:
        end = node = product
        while len(users := _users_of_elements(node)) == 1 and is_in_epilogue(users[0], product):
            node = users[0]
            if node.meta["val"].itemsize <= product.meta["val"].itemsize and not aliasing.is_view(node):
                end = node
        return end

    def is_in_epilogue(node: fx.Node, product: fx.Node) -> bool:
        return (
            _kind_of(node) in (Kind.VIEW, Kind.ELEMENTWISE)
            and nodes.is_required_fw(node)
            and not partitioners.must_recompute(node)
            and statically_known_true(node.meta["val"].numel() == product.meta["val"].numel())
        )

    return [
        end_of_epilogue(node) if _kind_of(node) is Kind.PRODUCT and not policy.leaves(node) else node
        for node in saved
    ]


def _kind_of(node: fx.Node) -> Kind | None:
    """That of its rule, if it gives one tensor."""
    rule = rule_for(node.target)
    return rule.kind if rule and isinstance(node.meta.get("val"), torch.Tensor) else None


def _users_of_elements(node: fx.Node) -> list[fx.Node]:
    """A dropout that gives only its mask looks at no element."""

    def gives_only_mask(user: fx.Node) -> bool:
        return user.target is aten.native_dropout.default and all(part.args[1] == 1 for part in user.users)

    return [user for user in node.users if not gives_only_mask(user)]


def _with_unrepeatable_values(
    volatile: set[str], saved: list[fx.Node], graph: fx.Graph, nodes: Any, *rest: Any
) -> list[fx.Node]:
    """Adds random values, and those read from a volatile input before a wait. Unused ones are dropped.

    A checkpoint draws its random values again on purpose, from the generator's saved state.
    """
    forward = [node for node in graph.nodes if nodes.is_required_fw(node)]
    unrepeatable = list(filter(effects.is_random, forward))
    if last_wait := max(filter(_is_wait, forward), default=None):
        readers = (each for node in forward if node.name in volatile for each in aliasing.readers_of(node))
        unrepeatable += (each for each in readers if each < last_wait and not aliasing.is_view(each))
    values = list(saved)
    for node in unrepeatable:
        if not partitioners.must_recompute(node):
            parts = [user for user in node.users if user.target is operator.getitem] or [node]
            values += (part for part in parts if isinstance(part.meta.get("val"), torch.Tensor))
    return list(dict.fromkeys(values))


def _keep_in_their_pass(waits: list[fx.Node]) -> None:
    """One that no value depends on would be copied into both."""
    for node in waits:
        if (
            not node.users
            and isinstance(node.target, torch._ops.OpOverload)
            and not partitioners.must_recompute(node)
        ):
            node.meta["partitioner_tag"] = (
                "must_be_in_forward" if _is_forward(node) else "must_be_in_backward"
            )


def _unless_a_wait_is_lost(reordered: fx.GraphModule, backward: fx.GraphModule) -> fx.GraphModule:
    """Of what comes before the first use of a gradient, reordering keeps only the values that are needed."""
    before, after = (
        sum(_is_wait(node) and not _is_forward(node) for node in each.graph.nodes)
        for each in (backward, reordered)
    )
    return reordered if before == after else backward


def _is_forward(node: fx.Node) -> bool:
    """The backward pass of a custom `Function` has no tag."""
    return node.meta.get("partitioner_tag") in ("is_forward", "must_be_in_forward")


def _is_wait(node: fx.Node) -> bool:
    """ATen's own effects, which are assertions and the final updates of inputs, change no operand."""
    return effects.has_effect(node) and getattr(node.target, "namespace", None) != "aten"


def _overwritten_inputs(graph: fx.Graph) -> set[fx.Node]:
    return {node.args[0] for node in graph.find_nodes(op="call_function", target=aten.copy_.default)}


def _volatile_inputs(joint: fx.Graph, weights: set[int]) -> set[fx.Node]:
    """Inputs that may be overwritten before the backward pass, in a program that is right in eager.

    These are the ones that the graph overwrites, and all but weights that eager would not have saved.
    """
    volatile = _overwritten_inputs(joint)
    for node in joint.find_nodes(op="placeholder"):
        source = node.meta.get("desc")
        is_plain = isinstance(source, PlainAOTInput) and isinstance(node.meta.get("val"), torch.Tensor)
        is_data = is_plain and source.idx not in weights
        if is_data and not any(map(_runs_in_backward, aliasing.readers_of(node))):
            volatile.add(node)
    return volatile


def _runs_in_backward(node: fx.Node) -> bool:
    return node.op != "output" and (not _is_forward(node) or bool(partitioners.must_recompute(node)))


def _save_copies(forward: fx.GraphModule, first_saved: int, volatile: set[str]) -> None:
    """Saves a copy in place of each tensor that lies in the memory of these inputs."""
    graph = forward.graph
    effects.inline_control_dependencies(graph)
    output = graph.output_node()
    results = list(output.args[0])
    inputs = (node for node in graph.find_nodes(op="placeholder") if node.name in volatile)
    aliases = {alias for node in inputs for alias in aliasing.aliases_of(node)}
    updates = min(graph.find_nodes(op="call_function", target=aten.copy_.default), default=output)
    for position, node in enumerate(results[first_saved:], first_saved):
        if node not in aliases or not isinstance(node.meta["val"], torch.Tensor):
            continue
        # Beside its last reader, it is part of that one's kernel, and after any wait for the input.
        readers = [each for each in aliasing.readers_of(node) if each < updates]
        reader = max(readers, default=updates)
        with graph.inserting_before(reader), node.meta["val"].fake_mode:
            results[position] = copy = graph.call_function(aten.clone.default, (node,))
            copy.meta = {"val": node.meta["val"].clone(), "custom": reader.meta.get("custom", {})}
    output.args = (tuple(results),)
    forward.recompile()
