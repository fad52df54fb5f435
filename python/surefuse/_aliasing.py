"""Which traced tensors would share memory in NumPy or PyTorch, where `x += y` overwrites that memory.

A program's values never change, so in a trace `x += y` gives a new tensor. That means the same as long as the
old memory is not looked at again, by the function or by its caller.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from surefuse import _native

_VIEWS = {
    "expand",
    "flatten",
    "flip",
    "index",
    "permute",
    "reshape",
    "slice",
    "squeeze",
    "transpose",
    "unsqueeze",
}


@dataclass(eq=False)
class Storage:
    overwritten_by: str | None = None  # an operator, such as "+="


def storage_of_result(function: str, operands: Sequence[Storage | None], is_number: bool) -> Storage | None:
    """`operands` has an entry for each traced one. None stands for a Python number, which has no memory.

    `is_number` says whether the result is one too, if its operands are.
    """
    for operand in operands:
        check_readable(operand)
    tensors = [operand for operand in operands if operand]
    if function in _VIEWS and len(tensors) == 1:  # an index that is a tensor makes a copy
        return tensors[0]
    return Storage() if tensors or not is_number else None


def check_readable(storage: Storage | None) -> None:
    if storage and (symbol := storage.overwritten_by):
        raise _native.Error(
            f"a tensor is used after `{symbol}` updated it in place, through another name or a view; "
            f"a traced tensor cannot change, so write `x = x {symbol[:-1]} y`"
        )
