"""Pickles a compiled graph, without the fake tensors and the shape environment of its trace."""

import functools
import io
import operator
import pickle
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensor
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import _disable_current_modes

from surefuse import _native
from surefuse._devices import Executables, Numerics
from surefuse._torch import operations, sizes
from surefuse._torch.programs import RegionProgram
from surefuse._torch.rules import RULES, Rule, updates


def dumps(value: Any, lines: Sequence[str]) -> bytes:
    """Each of these source lines is stored as its position, so that `loads` can put another in its place."""
    file = io.BytesIO()
    with _disable_current_modes():
        _Pickler(file, lines).dump(value)
    return file.getvalue()


def loads(data: bytes, lines: Sequence[str]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> str:
            return lines[position]

    with _disable_current_modes():
        return Unpickler(io.BytesIO(data)).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, lines: Sequence[str]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._lines = {line: position for position, line in enumerate(lines) if line}
        self._rule_names = {rule: name for name, rule in _rules().items()}
        self._tables: dict[fx.Graph, _NodeTable] = {}

    def persistent_id(self, value: Any) -> int | None:
        return self._lines.get(value) if type(value) is str else None

    def reducer_override(self, value: Any) -> Any:
        match value:
            case fx.Node():
                table = self._table(value.graph)
                return operator.getitem, (table, table.positions[value])
            case _NodeTable():
                return _build_nodes, (value.rows(),)
            case fx.GraphModule() if type(value.graph._codegen) is fx.graph.CodeGen:
                names = (node.target for node in value.graph.nodes if node.op in ("get_attr", "call_module"))
                attributes = {name: operator.attrgetter(name)(value) for name in names}
                return _build_module, (attributes, self._table(value.graph))
            case torch._ops.OpOverload():
                return _find_operator, (str(value),)
            case torch._ops.HigherOrderOperator():
                return _find_operator, (f"higher_order.{value.name()}",)
            case RegionProgram(executables=executables):
                text = executables.program.text()
                return _build_program, (text, executables.numerics, {**vars(value), "executables": None})
            case Rule():
                return _find_rule, (self._rule_names[value],)
            case types.FunctionType() if "computes" in vars(value):
                return sizes.as_function, vars(value)["computes"]
            case torch.FunctionSchema() if type(value) is not torch.FunctionSchema:
                raise pickle.PicklingError("the schema of a body that mutates would lose its structure")
            case FakeTensor() | torch.SymInt() | torch.SymFloat() | torch.SymBool() | fx.Graph():
                raise pickle.PicklingError(f"a {type(value).__name__} does not outlive its trace")
        return NotImplemented

    def _table(self, graph: fx.Graph) -> "_NodeTable":
        if graph not in self._tables:
            self._tables[graph] = _NodeTable(graph)
        return self._tables[graph]


@dataclass(frozen=True)
class _Operand:
    position: int


class _NodeTable:
    """Is loaded as a list of nodes. Pickle would follow their links, as deep as the graph is long."""

    def __init__(self, graph: fx.Graph) -> None:
        self.positions = {node: position for position, node in enumerate(graph.nodes)}

    def rows(self) -> list[tuple[Any, ...]]:
        def operand(node: fx.Node) -> _Operand:
            return _Operand(self.positions[node])

        return [
            (each.op, each.target, fx.map_arg((each.args, each.kwargs), operand), each.name, _kept_meta(each))
            for each in self.positions
        ]


def _kept_meta(node: fx.Node) -> dict[str, Any]:
    """What `effects.name_of` reads."""
    return {"operator": node.meta["operator"]} if "operator" in node.meta else {}


def _build_nodes(rows: list[tuple[Any, ...]]) -> list[fx.Node]:
    graph = fx.Graph()
    nodes: list[fx.Node] = []

    def resolve(value: Any) -> Any:
        return nodes[value.position] if type(value) is _Operand else value

    for kind, target, operands, name, meta in rows:
        nodes.append(graph.create_node(kind, target, *map_aggregate(operands, resolve), name))
        nodes[-1].meta = meta
    return nodes


def _build_module(attributes: dict[str, Any], nodes: list[fx.Node]) -> fx.GraphModule:
    return fx.GraphModule(attributes, nodes[0].graph)


def _build_program(text: str, numerics: Numerics, fields: dict[str, Any]) -> RegionProgram:
    """The text keeps the order of the nodes, by which a fault is traced to its operator."""
    executables = Executables(_native.Program.parse(text, fields["name"]), numerics)
    return RegionProgram(**{**fields, "executables": executables})


def _find_operator(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


def _find_rule(name: str) -> Rule:
    return _rules()[name]


@functools.cache
def _rules() -> dict[str, Rule]:
    """Most rules are closures, so all go by name."""
    members = {**vars(operations), **vars(updates)}
    unlisted = {name: each for name, each in members.items() if isinstance(each, Rule)}
    return {**unlisted, **{str(packet): rule for packet, rule in RULES.items()}}
