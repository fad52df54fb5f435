"""A forward or backward graph as AOTAutograd calls it: wrapped in one way, whether translated or loaded."""

import functools
from typing import Any

import torch

from surefuse._torch import donation
from surefuse._torch.translation import BoxedFunction, Translation


class CompiledGraph:
    def __init__(self, translation: Translation, is_backward: bool) -> None:
        self._boxed_call = True
        self._parts = (translation, is_backward)
        self.resume = translation.resume
        self.run = translation.function
        if translation.donated:
            self.run = functools.partial(donation.sparing_retained, self.run, translation.donated)
        if is_backward:
            self.run = functools.partial(_without_autocast, self.run)

    def __call__(self, arguments: list[Any]) -> Any:
        return self.run(arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledGraph, self._parts


def _without_autocast(function: BoxedFunction, arguments: list[Any]) -> Any:
    """The graph has its casts. AOTAutograd sees to this only if autocast was on while it traced."""
    with torch._C._DisableAutocast():
        return function(arguments)
