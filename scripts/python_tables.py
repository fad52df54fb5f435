"""Writes what follows from tables in the code: the type hints of the language's functions, and the manual's
list of ATen operators. It needs the built package and PyTorch.
"""

import textwrap
from pathlib import Path

from surefuse import _functions, _native
from surefuse._torch import autograd, rules

ROOT = Path(__file__).parents[1]
STUB = ROOT / "python/surefuse/_functions.pyi"
MANUAL = ROOT / "docs/reference/pytorch.md"
START, END = (
    f"<!-- {word} of the list that scripts/python_tables.py writes -->\n" for word in ("start", "end")
)

WIDTH = 110
RESULT_COUNTS = {
    **dict.fromkeys(("max_with_index", "min_with_index", "var_mean", "std_mean", "sort", "topk"), 2),
    "welford": 3,
}


def hint(name: str, parameters: list[tuple[object, ...]]) -> str:
    declared = [f"{each[0]}: Any{' = ...' if len(each) > 1 else ''}" for each in parameters]
    if any(each[0] == "axes" and len(each) > 1 for each in parameters):
        declared += ["*", "axis: Any = ..."]
    result = f"tuple[{', '.join(['Tensor'] * RESULT_COUNTS[name])}]" if name in RESULT_COUNTS else "Tensor"
    return f"def {name}({', '.join(declared)}) -> {'Any' if name == 'shape' else result}: ...\n"


def stub() -> str:
    table = _native.function_table()
    heading = "# Written by scripts/python_tables.py.\n# fmt: off\n# ruff: noqa: E501\n"
    imports = "from typing import Any\n\nfrom surefuse._tracing import Tensor\n\n"
    return heading + imports + "".join(hint(name, table[name]) for name in table if hasattr(_functions, name))


def operator_list() -> str:
    groups = {
        "With rules of their own": rules.RULES,
        "Taken apart into those": rules.DECOMPOSED
        | {each.overloadpacket for each in autograd.decompositions()},
    }
    text = ""
    for title, packets in groups.items():
        names = sorted(
            f"`{each.__name__}`" for each in packets if each._qualified_op_name.startswith("aten::")
        )
        text += f"\n{textwrap.fill(' '.join([f'**{title}:**', *names]), WIDTH)}\n"
    return text + "\n"


def manual() -> str:
    text = MANUAL.read_text()
    return text[: text.index(START)] + START + operator_list() + text[text.index(END) :]


def contents() -> dict[Path, str]:
    return {STUB: stub(), MANUAL: manual()}


if __name__ == "__main__":
    for path, text in contents().items():
        path.write_text(text)
