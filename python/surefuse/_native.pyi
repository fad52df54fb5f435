from collections.abc import Callable, Mapping, Sequence
from typing import Any

version: str

class Error(RuntimeError): ...
class InternalError(RuntimeError): ...

class View:
    def __init__(
        self,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int],
        address: int = 0,
        device: tuple[int, int] = ...,
        owner: object = None,
    ) -> None: ...
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int
    device: tuple[int, int]
    owner: Any
    overlaps_itself: bool
    def export(self) -> Any: ...

def view(tensor: object) -> View: ...
def view_capsule(capsule: object, source: object) -> View: ...
def register_numpy(array_type: type) -> None: ...
def register_torch(
    torch: object,
    stage: Callable[[Any], object],
    write_back: Callable[[Any, Any], None],
    mode_queries: tuple[Callable[[], object], ...],
) -> None: ...
def size_of(dtype: str) -> int: ...

class Parameter:
    name: str

class Program:
    @staticmethod
    def load(path: str) -> Program: ...
    @staticmethod
    def parse(text: str, name: str) -> Program: ...
    def text(self) -> str: ...
    inputs: list[Parameter]
    outputs: list[Parameter]
    symbols: list[str]

class Value:
    is_size: bool
    dtype: str
    shape: tuple[int | Value, ...]

class Builder:
    def __init__(self, name: str) -> None: ...
    def symbol(self, name: str) -> Value: ...
    def input(self, name: str, dtype: str, shape: Sequence[object]) -> Value: ...
    def step(self, name: str, operands: Sequence[object], overwritten: Sequence[object]) -> None: ...
    def step_result(self, name: str, dtype: str, shape: Sequence[object]) -> Value: ...
    node_count: int
    def scalar(self, name: str, dtype: str) -> Value: ...
    def call(self, function: str, arguments: Sequence[object], keywords: dict[str, object]) -> object: ...
    def output(self, name: str, value: object) -> None: ...
    def finish(self) -> Program: ...

def function_table() -> dict[str, list[tuple[Any, ...]]]: ...

class Device:
    def __init__(self, name: str) -> None: ...
    def synchronize(self) -> None: ...
    def has_tiled_products(self, dtype: str, portable: bool, fma: bool) -> bool: ...
    def largest_tiled_head(self, dtype: str, has_gradients: bool, portable: bool, fma: bool) -> int: ...

class Allocation:
    def __init__(self, device: Device, size: int) -> None: ...
    address: int

class Executable:
    def __init__(self, program: Program, device: Device, portable: bool, fma: bool) -> None: ...
    def output_types(
        self, inputs: Sequence[object], symbols: Mapping[str, int]
    ) -> list[tuple[str, list[int]]]: ...

class Recipe:
    def __init__(
        self,
        executable: Executable,
        inputs: Sequence[int],
        outputs: Sequence[tuple[Callable[[], object], View]],
        symbols: Mapping[str, int],
        pack: Callable[[tuple[Any, ...]], object] | bool | None,
        allocate_workspace: Callable[[int], object] | None,
        torch_gpu: tuple[int, int] | None,
    ) -> None: ...

class CallTable:
    def __init__(self, check: Callable[[tuple[Any, ...]], None] | None) -> None: ...
    def run(self, arguments: tuple[object, ...], stream: int) -> Any: ...
    def add_and_run(
        self, arguments: tuple[object, ...], recipe: Recipe, pinned: Sequence[int], stream: int
    ) -> Any: ...

class GraphPlan:
    launches: list[tuple[str, int]]

def plan_graph(
    executable: Executable,
    inputs: Sequence[object],
    positions: Sequence[int],
    outputs: Sequence[tuple[View, int, int, object, object]],
    symbols: Mapping[str, int],
    donated: Sequence[int],
    staged: Sequence[int],
    byte_allocator: Callable[[int], Callable[[], object] | None],
    conform: Callable[[Any, int], object],
    site_of: Callable[[int], str],
    gpu: tuple[int, int] | None,
    is_speculative: bool,
) -> GraphPlan: ...

class GraphRun:
    def advance(self, *results: object) -> Any: ...

def launch_count() -> int: ...

class GraphTable:
    def __init__(self, pinned: Sequence[int], overwritten: Sequence[int]) -> None: ...
    def add(self, arguments: tuple[object, ...], plan: GraphPlan) -> None: ...
    def start(self, arguments: tuple[object, ...], profile: object) -> GraphRun | None: ...

def random_inputs(spec: Program, symbols: Sequence[int]) -> list[bytes]: ...
def check_kernel(
    *,
    file: str,
    text: str,
    is_ptx: bool,
    definitions: Sequence[str],
    arguments: Sequence[str] | None,
    shared_bytes: int,
    grid: Sequence[int],
    tiles: Sequence[tuple[str, int]],
    rtol: float | None,
    atol: float | None,
    device: str,
    spec: Program,
    symbols: Sequence[int],
    inputs: Sequence[bytes],
    expected: Sequence[bytes],
    log: bool,
) -> tuple[str, str]: ...
