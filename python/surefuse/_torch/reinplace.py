"""Undoes AOTAutograd's functional forms, so that an update of part of a tensor costs what it writes.

A trace of `x[i] = v` makes a whole new tensor, and copies that over `x` at the end. Here the nodes that
lead from an input to that copy become updates of the input itself, if no reader would see one too early.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch._aot_autograd.schemas import OutputType
from torch._guards import TracingContext
from torch.utils._pytree import tree_leaves

from surefuse._torch import aliasing, mutators, nodes
from surefuse._torch.aliasing import Path

aten = torch.ops.aten

# No two of their elements share memory.
_VIEWS = (
    *(aten.slice, aten.select, aten.diagonal, aten.view, aten.permute, aten.transpose, aten.t),
    *(aten.squeeze, aten.unsqueeze, aten.alias, aten.detach),
)
_VIEW_SCATTERS = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
    aten.diagonal_scatter.default: aten.diagonal.default,
}
_INDEXED = (
    *(aten.index_copy, aten.index_put, aten.index_add, aten.index_fill, aten.index_reduce),
    *(aten.scatter, aten.scatter_add, aten.scatter_reduce),
)


@dataclass(frozen=True)
class _Update:
    node: fx.Node  # that stands for it in the functional form
    path: Path
    mutator: Any  # None for a result of a custom operator or a Triton kernel
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class _Place:
    """A node is this view of the input, once these updates have been made."""

    updates: tuple[_Update, ...] = ()
    path: Path = ()


def update_inputs_in_place(graph: fx.Graph, may_return_aliases: bool) -> None:
    returned = _aliases_that_are_made_again(graph) if may_return_aliases else set()
    for final in graph.find_nodes(op="call_function", target=aten.copy_.default):
        if final.args[0].op == "placeholder" and aliasing.storage_of(final.args[0].meta.get("val")):
            chain = _Chain(final)
            if chain.is_safe(returned):
                chain.rewrite()
            else:
                _return_views_of_input(final.args[0], final.args[1], returned)
    for original, value in _updated_outside(graph):
        _return_views_of_input(original, value, returned)


def overwrite_intermediates(graph: fx.Graph, ours: Container[fx.Node]) -> None:
    """Lets PyTorch's nodes change a tensor that nothing reads later, and not a copy of it."""

    def is_spare(operand: fx.Node, user: fx.Node) -> bool:
        base, memory = aliasing.base_of(operand), aliasing.memory_of(operand)
        is_own = memory in ours or aliasing.allocates(memory)
        is_last = all(reader <= user for reader in aliasing.readers_of(base))
        return is_own and is_last and mutators.uses_once(user, base) and not _may_overlap(operand)

    # Our operations refer to these nodes already, so each is changed and none is replaced.
    for node in [each for each in graph.nodes if each not in ours]:
        if _is_indexed(node):
            base = node.args[0]
            is_alike = _geometry(base.meta["val"]) == _geometry(node.meta["val"])
            if is_alike and not aliasing.is_view(base) and is_spare(base, node):
                node.meta.update(val=base.meta["val"], operator=node.target, overwrites=[base])
                node.target, node.args = aliasing.update, (base, (), _mutator_of(node), *node.args[1:])
        for result in list(node.users) if mutators.is_wrapper(node) else ():
            if (operand := mutators.cloned_operand(result)) and is_spare(operand, node):
                mutators.drop_clone(result, operand)
                result.target, result.args = aliasing.updated, (operand, node)
                node.append(result)


class _Chain:
    def __init__(self, final: fx.Node) -> None:
        self._final = final
        self._input = final.args[0]
        self._whole = _geometry(self._input.meta["val"])
        self._places: dict[fx.Node, _Place] = {self._input: _Place()}
        self._locate_all()
        last = self._places.get(final.args[1], _Place())
        self._updates = () if last.path else last.updates
        self._members = self._find_members() if self._updates else set()

    def is_safe(self, returned: set[fx.Node]) -> bool:
        """Whether all that reads a version comes before the update that ends it."""
        for member in self._members:
            if self._needs_traced_strides(member):
                return False
            version = len(self._places[member].updates)
            following = self._updates[version] if version < len(self._updates) else None
            for alias, reader in self._outside_readers(member):
                if reader.op == "output":
                    if alias not in returned:
                        return False
                elif following and reader > _writer(following):
                    return False
        opaque = (_writer(each) for each in self._updates if each.mutator is None)
        return bool(self._updates) and all(
            sum(aliasing.base_of(each) in self._members for each in mutators.operands(node)) == 1
            for node in opaque
        )

    def rewrite(self) -> None:
        versions = [self._input]
        pending = list(self._updates)
        for node in sorted(self._members):
            place = self._places[node]
            if pending and node is pending[0].node:
                versions.append(self._apply(pending.pop(0), versions[-1]))
            if place.updates and any(user not in self._members for user in node.users):
                version = versions[len(place.updates)]
                view = _add_views(version, place.path, max(node, version).next)
                node.replace_all_uses_with(view, lambda user: user not in self._members)
        nodes.replace(self._final, versions[-1])
        for node in sorted(self._members, reverse=True):
            if not node.users and node is not self._input:
                node.graph.erase_node(node)

    def _apply(self, update: _Update, version: fx.Node) -> fx.Node:
        if update.mutator is None:
            mutators.drop_clone(update.node, mutators.cloned_operand(update.node))
            return _add_updated(version, _writer(update))

        def apart(operand: fx.Node) -> fx.Node:
            """PyTorch refuses a source that overlaps its destination."""
            if (
                aliasing.base_of(operand) not in self._members
                and aliasing.memory_of(operand) is not self._input
            ):
                return operand
            return nodes.add_before(update.node, aten.clone.default, operand)

        return _add_update(
            version, _Update(update.node, update.path, update.mutator, fx.map_arg(update.arguments, apart))
        )

    def _needs_traced_strides(self, member: fx.Node) -> bool:
        """Whether the input has others, and a custom operator takes a view by its place in the storage."""
        wrappers = (
            user
            for alias in aliasing.aliases_of(member)
            for user in alias.users
            if alias in mutators.storage_offsets(user).values()
        )
        path = self._places[member].path
        return any(wrappers) and _geometry_at(self._input, path)[1] != _geometry(member.meta["val"])[1]

    def _outside_readers(self, member: fx.Node) -> list[tuple[fx.Node, fx.Node]]:
        """The nodes that need its elements, each with the view that it takes."""
        found, aliases = [], [member]
        for alias in aliases:
            for user in alias.users:
                if user in self._members:
                    place = self._places[user]
                    is_written = place.updates and place.updates[-1].node is user
                    if is_written and alias in tree_leaves(place.updates[-1].arguments):
                        found.append((alias, user))
                elif aliasing.is_view(user) and user.args[0] is alias:
                    aliases.append(user)
                elif user is not self._final:
                    found.append((alias, user))
        return found

    def _locate_all(self) -> None:
        pending = {self._input}
        while pending:
            node = min(pending)
            pending.remove(node)
            if place := self._places.get(node) or self._locate(node):
                self._places[node] = place
                pending.update(node.users)
                pending.update(
                    part for user in node.users if mutators.is_wrapper(user) for part in user.users
                )

    def _locate(self, node: fx.Node) -> _Place | None:
        base = _base_operand(node)
        if base not in self._places or self._input.meta["val"].ndim == 0:
            return None
        updates, path = self._places[base].updates, self._places[base].path
        if _is_plain_view(node):
            path += ((node.target, node.args[1:]),)
            geometry = _geometry_at(self._input, path)
            return geometry and _Place(updates, () if geometry == self._whole else path)
        if node.target in _VIEW_SCATTERS:
            window = (*path, (_VIEW_SCATTERS[node.target], node.args[2:]))
            source = self._places.get(node.args[1])
            if source and self._only_changes(source, updates, window):
                return _Place(source.updates, path)
            return _Place((*updates, _Update(node, window, aten.copy_.default, node.args[1:2])), path)
        mutator = None if aliasing.is_part(node) else _mutator_of(node)
        return _Place((*updates, _Update(node, path, mutator, node.args[1:] if mutator else ())), path)

    def _only_changes(self, source: _Place, earlier: tuple[_Update, ...], window: Path) -> bool:
        """Whether the source is the window, after updates that stay inside it."""
        geometry = _geometry_at(self._input, window)

        def is_inside(path: Path) -> bool:
            return any(_geometry_at(self._input, path[:end]) == geometry for end in range(len(path) + 1))

        later = source.updates[len(earlier) :]
        is_next = source.updates[: len(earlier)] == earlier and all(is_inside(each.path) for each in later)
        return geometry is not None and is_next and _geometry_at(self._input, source.path) == geometry

    def _find_members(self) -> set[fx.Node]:
        """The nodes that lead to the final copy as its destination, and not as data."""
        members, pending = set(), [self._final.args[1]]
        while pending:
            if (node := pending.pop()) in members:
                continue
            members.add(node)
            if node is not self._input:
                pending.append(_base_operand(node))
                updates = self._places[node].updates
                if node.target in _VIEW_SCATTERS and not (updates and updates[-1].node is node):
                    pending.append(node.args[1])
        return members


def _updated_outside(graph: fx.Graph) -> list[tuple[fx.Node, fx.Node]]:
    """The inputs that AOTAutograd overwrites once the graph has run, each with its new value."""
    inputs = {node.meta.get("desc"): node for node in graph.find_nodes(op="placeholder")}
    output = graph.output_node()
    return [
        (inputs[role.mutated_input], output.args[0][position])
        for position, role in enumerate(output.meta.get("desc", ()))
        if isinstance(role, InputMutationAOTOutput) and role.mutated_input in inputs
    ]


def _return_views_of_input(original: fx.Node, value: fx.Node, returned: set[fx.Node]) -> None:
    """AOTAutograd may place a result in the input by the offset and strides of the view that it is handed."""
    graph = value.graph
    copies = sum(user.target is aten.copy_.default for user in value.users)
    overwritten = copies + sum(new is value for _, new in _updated_outside(graph))
    if overwritten != 1 or aliasing.base_of(value).op == "placeholder":
        return  # it could be a view of another input
    output = graph.output_node()
    for result in sorted(returned.intersection(aliasing.aliases_of(value)) - {value}):
        path: Path = ()
        node = result
        while node is not value and node.target is not aten.as_strided.default and not node.kwargs:
            path, node = ((node.target, node.args[1:]), *path), node.args[0]
        if node is value and _geometry_at(original, path):
            output.replace_input_with(result, _add_views(original, path, output))


def _is_plain_view(node: fx.Node) -> bool:
    is_known = getattr(node.target, "overloadpacket", None) in _VIEWS
    return is_known and not node.kwargs and node.target is not aten.view.dtype


def _is_indexed(node: fx.Node) -> bool:
    """A mask is as large as what it selects from, so there is nothing to gain."""
    if getattr(node.target, "overloadpacket", None) not in _INDEXED:
        return False
    indices = node.args[1] if node.target is aten.index_put.default else ()
    return not any(each and each.meta["val"].dtype in (torch.bool, torch.uint8) for each in indices)


def _base_operand(node: fx.Node) -> Any:
    """The operand of which the node is a view or a changed copy, if it is one of those."""
    if _is_plain_view(node) or _is_indexed(node) or (node.target in _VIEW_SCATTERS and not node.kwargs):
        return node.args[0]
    return mutators.cloned_operand(node)


def _mutator_of(node: fx.Node) -> Any:
    return getattr(getattr(aten, f"{node.target.overloadpacket.__name__}_"), node.target._overloadname)


def _writer(update: _Update) -> fx.Node:
    return update.node if update.mutator else update.node.args[0]


def _follow(tensor: torch.Tensor, path: Path) -> torch.Tensor:
    with tensor.fake_mode:
        for view, arguments in path:
            tensor = view(tensor, *nodes.values_of(arguments))
    return tensor


def _geometry_at(base: fx.Node, path: Path) -> Any:
    """None if the base's strides do not allow these views."""
    try:
        return _geometry(_follow(base.meta["val"], path))
    except (RuntimeError, ValueError):
        return None


def _geometry(tensor: torch.Tensor) -> Any:
    sizes = [str(each) for each in (*tensor.shape, tensor.storage_offset())]
    return sizes, [str(step) for step, extent in zip(tensor.stride(), sizes, strict=False) if extent != "1"]


def _may_overlap(node: fx.Node) -> bool:
    return any(isinstance(step, int) and step == 0 for step in node.meta["val"].stride())


def _add_views(base: fx.Node, path: Path, before: fx.Node) -> fx.Node:
    for view, arguments in path:
        with base.graph.inserting_before(before):
            node = base.graph.call_function(view, (base, *arguments))
        node.meta["val"] = _follow(base.meta["val"], ((view, arguments),))
        base = node
    return base


def _add_update(version: fx.Node, update: _Update) -> fx.Node:
    old = update.node
    keywords = old.kwargs if update.mutator is not aten.copy_.default else {}
    with old.graph.inserting_before(old):
        node = old.graph.call_function(
            aliasing.update, (version, update.path, update.mutator, *update.arguments), keywords
        )
    node.meta = {**old.meta, "val": version.meta["val"], "operator": old.target, "overwrites": [version]}
    return node


def _add_updated(version: fx.Node, writer: fx.Node) -> fx.Node:
    with writer.graph.inserting_after(writer):
        node = writer.graph.call_function(aliasing.updated, (version, writer))
    node.meta = {"val": version.meta["val"], "custom": writer.meta.get("custom", {})}
    return node


def _aliases_that_are_made_again(graph: fx.Graph) -> set[fx.Node]:
    """The graph's results that AOTAutograd replaces with an input, or with a view of one."""
    context = TracingContext.try_get()
    if not context or not context.fw_metadata:
        return set()
    metadata, results = context.fw_metadata, graph.output_node().args[0]
    first = len(metadata.tokens) + metadata.num_mutated_inp_runtime_indices
    kinds = (OutputType.is_input, OutputType.alias_of_input)
    positions = {first + i for i, each in enumerate(metadata.output_info) if each.output_type in kinds}
    return set(results) - {each for position, each in enumerate(results) if position not in positions}
