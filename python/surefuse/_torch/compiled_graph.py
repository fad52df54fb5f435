"""A forward or backward graph as AOTAutograd calls it: wrapped in one way, whether translated or loaded."""

import functools
from typing import Any

import torch

from surefuse._torch import cuda_graphs, donation
from surefuse._torch.translation import BoxedFunction, Translation


class CompiledGraph:
    def __init__(
        self, translation: Translation, is_backward: bool, capture: cuda_graphs.Capture | None
    ) -> None:
        self._boxed_call = True
        self._parts = (translation, is_backward, capture)
        self.resume = translation.resume
        self.run = translation.function
        if capture:
            self.run = cuda_graphs.wrap(self.run, capture)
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
