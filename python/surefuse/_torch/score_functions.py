"""Recognizes the score functions of `flex_attention` that our kernels have operands for."""

import math
from dataclasses import dataclass, replace
from typing import Any

from torch import fx


@dataclass(frozen=True)
class Form:
    """`score * scale + bias`, or with a cap that is not zero, `cap * tanh(score * scale) + bias`."""

    scale: float = 1.0
    cap: float = 0.0
    has_bias: bool = False

    def times(self, factor: float) -> "Form":
        return replace(self, cap=self.cap * factor) if self.cap else replace(self, scale=self.scale * factor)


def form_of(score_mod: fx.GraphModule) -> Form | None:
    """Follows the score from its input to the result, for as long as it has one use."""
    score = next(iter(score_mod.graph.find_nodes(op="placeholder")))
    form: Form | None = Form()
    while form and len(score.users) == 1:
        (user,) = score.users
        if user.op == "output":
            return form
        if user.kwargs or user.args.count(score) != 1:
            return None
        name = user.target if isinstance(user.target, str) else user.target.__name__
        form = _after(form, name, user.args, score)
        score = user
    return None


def _after(form: Form, name: str, arguments: Any, score: fx.Node) -> Form | None:
    is_first = arguments[0] is score
    last_other = next((each for each in reversed(arguments) if each is not score), None)
    number = last_other if isinstance(last_other, (int, float)) else None
    if name == "add" or (name == "sub" and is_first):
        return replace(form, has_bias=True)
    if name in ("where", "masked_fill") and number == -math.inf:
        return replace(form, has_bias=True)
    if name == "tanh" and not (form.cap or form.has_bias):
        return replace(form, cap=1.0)
    # A factor that is not positive would change what minus infinity means.
    if number is not None and 0 < number < math.inf:
        if name == "mul":
            return form.times(number)
        if name in ("truediv", "div") and is_first:
            return form.times(1 / number)
    return None
