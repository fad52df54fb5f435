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

_Operand = tuple[str, str, Sequence[int] | None, bytes]

class Spec:
    @staticmethod
    def of_function(
        name: str,
        sizes: Sequence[tuple[str, int]],
        inputs: Sequence[_Operand],
        outputs: Sequence[_Operand],
        are_random: bool,
        seed: int,
        function: Callable[..., list[bytes] | str] | None,
    ) -> Spec: ...
    @staticmethod
    def of_program(
        program: Program, sizes: Sequence[tuple[str, int]], inputs: Sequence[_Operand], seed: int
    ) -> Spec: ...
    sizes: list[tuple[str, int]]
    inputs: list[_Operand]
    outputs: list[_Operand]

def as_utf8(data: bytes, file: str, /) -> bytes: ...
def check_kernel(
    spec: Spec,
    *,
    file: str,
    text: str,
    is_ptx: bool,
    include: Sequence[str],
    definitions: Sequence[str],
    flags: Sequence[str],
    name: str,
    arguments: str | None,
    shared_bytes: int,
    grid: Sequence[int],
    tiles: Sequence[tuple[str, int]],
    block: Sequence[int] | None,
    cluster: Sequence[int] | None,
    rtol: float | None,
    atol: float | None,
    input_kinds: Sequence[str],
    allow: Sequence[str],
    device: str,
    log: bool,
    html: bool,
) -> tuple[str, str, str, list[_Operand]]: ...

class PtxKernel:
    def __init__(self, file: str, ptx: str) -> None: ...
    parameter_count: int
    def launch(
        self,
        target: str,
        grid: Sequence[int],
        threads: int,
        cluster: int,
        shared_bytes: int,
        arguments: Sequence[bytes],
        tensors: Sequence[tuple[str, int, int, Sequence[int], Sequence[int], bool]],
        allow: Sequence[str],
    ) -> tuple[str, str]: ...

unwritten_mark: int

def encode_tensor_map(
    address: int,
    element: int,
    extents: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    fills_nan: bool,
) -> bytes: ...
def describe_gpu(target: str) -> tuple[int, int, int]: ...
def check_waiver(text: str) -> None: ...
