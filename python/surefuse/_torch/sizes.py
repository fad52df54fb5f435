"""Where a running graph finds the values of its symbolic sizes."""

import functools
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

aten = torch.ops.aten

# For each symbol, a node that gives its value.
Sources = dict[sympy.Symbol, fx.Node]
Values = dict[sympy.Symbol, sympy.Integer]

SYMBOLIC_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)
_QUERIES = (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default, aten.sym_storage_offset.default)


def expression_of(size: Any) -> sympy.Expr:
    return size.node.expr if isinstance(size, SYMBOLIC_TYPES) else sympy.Integer(size)


def evaluate(size: sympy.Expr, values: Values) -> int:
    return int(size if size.is_Integer else size.xreplace(values))


def traced_values(sources: Sources) -> Values:
    """Those of the call that was traced. A size that depends on data has none."""
    hints = {symbol: source.meta["val"].node.hint for symbol, source in sources.items()}
    return {symbol: sympy.Integer(hint) for symbol, hint in hints.items() if hint is not None}


def traced_number(value: Any) -> Any:
    """A Python number for a symbolic one or a 0-d tensor: of its type, and for a size of its traced value."""
    if isinstance(value, int):
        return value
    if isinstance(value, torch.Tensor):
        return 0.0 if value.is_floating_point() else False if value.dtype == torch.bool else 0
    return value.node.pytype(value.node.hint or 0)


def is_arithmetic(node: fx.Node) -> bool:
    """Whether it only makes a Python number from others."""
    is_python = node.op == "call_function" and not isinstance(node.target, torch._ops.OperatorBase)
    operands = (operand.meta.get("val", 0) for operand in node.all_input_nodes)
    numbers = (*SYMBOLIC_TYPES, int, float)
    return is_python and all(isinstance(value, numbers) for value in (node.meta.get("val", 0), *operands))


def find_sources(graph: fx.Graph) -> Sources:
    """Also answers each question about a tensor's size from these, so that the tensor need not exist."""
    sources: Sources = {}
    nodes = list(graph.nodes)
    first_operation = next(node for node in nodes if node.op != "placeholder")
    for node in sorted(graph.find_nodes(op="placeholder"), key=_is_tensor):
        with graph.inserting_before(first_operation):
            _bind(graph, node, sources)
    for node in nodes:
        if node.op == "call_function":
            with graph.inserting_before(node.next):
                if node.target not in _QUERIES or not _answer(graph, node, sources):
                    _bind(graph, node, sources)
    return sources


def _is_tensor(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _bind(graph: fx.Graph, node: fx.Node, sources: Sources) -> None:
    def is_new(size: Any) -> bool:
        return isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.expr not in sources

    value: Any = node.meta.get("val")
    if is_new(value):
        sources[value.node.expr] = node
    if not _is_tensor(node) or value.layout != torch.strided:
        return
    for query, sizes in ((aten.sym_size.int, value.shape), (aten.sym_stride.int, value.stride())):
        for axis, size in enumerate(sizes):
            if is_new(size):
                sources[size.node.expr] = graph.call_function(query, (node, axis))
                sources[size.node.expr].meta["val"] = size


def _answer(graph: fx.Graph, query: fx.Node, sources: Sources) -> bool:
    size = expression_of(query.meta["val"])
    if not size.free_symbols <= sources.keys():
        return False
    if size.is_Symbol:
        node = sources[size]
    else:
        symbols = tuple(sorted(size.free_symbols, key=str))
        node = graph.call_function(as_function(size, symbols), tuple(sources[each] for each in symbols))
        node.meta["val"] = query.meta["val"]
    query.replace_all_uses_with(node)
    graph.erase_node(query)
    return True


@functools.lru_cache(maxsize=1024)
def as_function(size: sympy.Expr, symbols: tuple[sympy.Symbol, ...]) -> Callable[..., int]:
    """In Python's arithmetic, as PyTorch evaluates its guards."""
    source = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(size)}"
    function: Callable[..., int] = eval(source, {**SYMPY_INTERP, "__name__": __name__})
    function.__name__ = function.__qualname__ = "size"
    vars(function)["computes"] = size, symbols  # for pickling
    return function
