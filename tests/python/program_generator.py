"""Writes random PyTorch programs, in which no row of the batch looks at another.

A statement is tried in eager as soon as it is written, and kept if it runs and its result is tame.
"""

import math
import random
import string
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F

BATCH = 3
MOST_ELEMENTS_IN_ROW = 20000
EXTENTS = (1, 2, 3, 4, 5, 6, 8, 12, 17, 33, 64, 100, 257, 1000, 4099)
FLOATS = (torch.float32, torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64)
GRAPH_BREAK = "torch._dynamo.graph_break()"

# In a template, {a} is any value, {b} and {c} broadcast to it, {w} is a weight along its last axis, {i} holds
# positions on that axis, {d} and {e} are axes other than the batch, {k} is a small integer, and {s} a number.
# These views work at any strides, so a later update shows through them.
VIEWS = """
{a}.transpose({d}, {e})
{a}.movedim({d}, -1)
{a}[:, {k}:]
{a}[..., ::{k}]
{a}[..., :-1]
{a}[:, {a}.shape[1] // 2:]
{a}.narrow({d}, 0, ({a}.shape[{d}] + 1) // 2)
{a}.select({d}, -1)
{a}.chunk(2, {d})[-1]
{a}.unsqueeze({d})
{a}.unsqueeze(-1).expand(*{a}.shape, {k})
{a}.unfold({d}, 2, {k})
"""
# These give eager's very bits.
EXACT = """
{a}.flatten(1) * 2
{a}.unflatten({d}, (2, -1)) + 1
{a}.flip({d})
{a}.roll({k} - 3, {d})
{a}.roll(int(-{a}.shape[{d}] / 2), {d})
torch.cat([{a}, {a} * {b}], {d})
torch.stack([{a}, -{a}], {d})
F.pad({a}, ({k}, 1), value={s})
{a}.repeat_interleave(2, {d})
{a} + {b}
{a} - {b}
{a} * {b}
{a} * {b} + {c}
{a} * {w} - {b}
{a} * {s} + {s}
{s} - {a}
{a} * {a}.shape[{d}]
{a}.to({dtype}, copy=True)
{a}.detach() * {k}
{a}.gather(-1, {i})
"""
# Their values are continuous, and their gradients are not.
KINKED = """
{a}.relu()
{a}.abs()
{a}.clamp(-{s}, {s})
torch.maximum({a}, {b})
{a}.amax({d}, keepdim=True)
{a} - {a}.amin({d}, keepdim=True)
{a}.max({d}).values
{a}.sort(dim={d}, stable=True).values
{a}.cummax({d}).values
{a} - {a}.kthvalue(1, {d}, keepdim=True).values.detach()
F.max_pool2d({a}, {k}, 2, ceil_mode=True)
"""
# One bit of an operand can move these by a whole step.
STEPS = """
torch.where({a} > {b}, {a}, {c})
{a}.masked_fill({b} < 0, {s})
({a} * {k}).floor()
({a} * 8).to(torch.int32) % 5 - ({b} > 0).long()
({a} * 9).long() // {k}
{a}.argmax({d}, keepdim=True)
({a} == {a}.amax({d}, keepdim=True)).sum({d})
({a} > {s}).any({d}, keepdim=True) * {b}
"""
ROUNDED = """
{a} / {s} + 1
{a} / ({b} * {b} + 0.5)
{a} / ({w} * {w} + 1)
({a} * {a} + 0.1).sqrt()
({a} * {a} + 0.1).rsqrt() * {b}
({a} * {a} + 0.5).log()
({a} * {a} + 1) ** {s}
{a}.sin().exp()
{a}.tanh()
{a}.sigmoid()
{a}.erf()
F.gelu({a})
F.gelu({a}, approximate="tanh")
F.silu({a}) * {b}
F.softplus({a})
torch.addcmul({a}, {b}, {c}, value={s})
torch.add({a}, {b}, alpha={s})
torch.lerp({a}, {b}.to({a}.dtype), {s})
{a}.sum({d})
{a}.mean(({d}, {e}), keepdim=True)
({a} * {b}).sum({d}, keepdim=True)
{a}.transpose(0, {d}).mean(0)
{a}.transpose(0, {d}).softmax(0).transpose(0, {d})
torch.stack([{a}, {a} * {b}, {a} * {a}]).sum(0)
{a} - {a}.mean({d}, keepdim=True)
{a}.var({d}, correction=0, keepdim=True)
{a}.cumsum({d})
{a}.logcumsumexp({d})
{a}.scatter_add(-1, {i} // 2, {a}.flip(-1))
{a}.softmax({d})
{a}.log_softmax({d})
{a}.logsumexp({d})
F.cross_entropy({a}.movedim(-1, 1), {i}[..., 0], reduction="none")
F.layer_norm({a}, {a}.shape[-1:], {w}.to({a}.dtype))
F.rms_norm({a}, {a}.shape[-1:], {w}.to({a}.dtype), 1e-3)
F.group_norm({a}, 2, eps=1e-3)
F.instance_norm({a}, eps=1e-3)
F.avg_pool2d({a}, {k}, 1, {k} // 2)
"""
# {t} is a copy of {a} in one case, and an input that needs no gradient in the other.
UPDATES = """
{t}.mul_({s})
{t}.add_({b})
{t}[..., {k}:].neg_()
{t}[:, 0] = {s}
{t}[..., ::2] = {t}[..., ::2] * {s}
{t}.transpose({d}, {e})[:, :1].zero_()
{t}.copy_({b})
"""


@dataclass(frozen=True)
class Value:
    name: str
    is_exact: bool = True  # it has eager's bits
    is_state: bool = False  # it is, or is a view of, an input that may be updated


@dataclass
class Program:
    rows: dict = field(default_factory=dict)  # the inputs that have a batch, by name
    weights: dict = field(default_factory=dict)
    lines: list = field(default_factory=list)
    results: list = field(default_factory=list)

    def source(self):
        body = "".join(f"    {line}\n" for line in self.lines)
        parameters, results = ", ".join([*self.rows, *self.weights]), ", ".join(self.results)
        return f"def program({parameters}):\n{body}    return [{results}]\n"

    def function(self):
        scope = {"torch": torch, "F": F, "__name__": __name__}
        exec(self.source(), scope)
        return scope["program"]

    def with_other_breaks(self):
        """With none if it has some, and otherwise with one in the middle."""
        lines = [line for line in self.lines if line != GRAPH_BREAK]
        if lines == self.lines:
            lines.insert(len(lines) // 2, GRAPH_BREAK)
        return replace(self, lines=lines)

    def __str__(self):
        inputs = (self.rows | self.weights).items()
        types = (
            f"# {name}: {x.dtype}{list(x.shape)}{' with gradient' * x.requires_grad}\n" for name, x in inputs
        )
        return "".join(types) + self.source()


def generate(seed):
    return _Generator(seed).run()


class _Generator:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._numbers = torch.Generator().manual_seed(seed)
        self._dtype = self._random.choice(FLOATS)
        self._has_gradients = self._random.random() < 0.6
        self._program = Program()
        self._values = []

    def run(self):
        self._values.append(self._new_rows(self._shape(), is_state=self._random.random() < 0.25))
        wanted = self._random.randint(3, 7)
        while len(self._program.lines) < wanted:
            before = self._program, self._values
            program = self._program
            self._program = Program({**program.rows}, {**program.weights}, [*program.lines])
            self._values = [*self._values]
            try:
                self._add_statement()
                self._try_out()
            except (RuntimeError, IndexError, ValueError):
                self._program, self._values = before
        names = [value.name for value in self._values if value.name.startswith("t")] or ["x0"]
        self._program.results = list(dict.fromkeys([names[-1], *self._random.choices(names, k=2)]))
        if self._random.random() < 0.3:
            self._program.lines.insert(self._random.randrange(1, wanted), GRAPH_BREAK)
        return self._program

    def _shape(self):
        while True:
            shape = self._random.choices(EXTENTS, k=self._random.randint(1, 3))
            if math.prod(shape) <= MOST_ELEMENTS_IN_ROW // 2:
                return [BATCH, *shape]

    def _tensor(self, shape, needs_gradient):
        dtype = self._dtype if self._random.random() < 0.8 else self._random.choice(FLOATS)
        return torch.randn(shape, generator=self._numbers).to(dtype).requires_grad_(needs_gradient)

    def _new_rows(self, shape, is_state=False):
        name = f"x{len(self._program.rows)}"
        self._program.rows[name] = self._tensor(shape, self._has_gradients and not is_state)
        return Value(name, is_state=is_state)

    def _new_weight(self, shape):
        name = f"w{len(self._program.weights)}"
        self._program.weights[name] = self._tensor(shape, self._has_gradients)
        return Value(name)

    def _new_positions(self, shape):
        """Distinct ones, so that their gradient has nothing to add up."""
        name = f"i{len(self._program.rows)}"
        self._program.rows[name] = torch.rand(shape, generator=self._numbers).argsort(-1)[..., :3].clone()
        return Value(name)

    def _evaluate(self):
        program = replace(self._program, results=[value.name for value in self._values])
        inputs = [
            x.detach().clone().requires_grad_(x.requires_grad)
            for x in (program.rows | program.weights).values()
        ]
        return dict(zip(program.results, program.function()(*inputs), strict=True)), inputs

    def _try_out(self):
        tensors, inputs = self._evaluate()
        roots = [x.sum() for x in tensors.values() if x.requires_grad]
        torch.autograd.backward(roots)
        for x in [*tensors.values(), *(x.grad for x in inputs if x.grad is not None)]:
            if not 0 < x.numel() <= BATCH * MOST_ELEMENTS_IN_ROW or not x.double().abs().max() < 2000:
                raise ValueError("it is empty or too large")
        if any(x.shape[:1] != (BATCH,) for x in tensors.values()):
            raise ValueError("it lost the batch")

    def _partner(self, shape, tensors):
        def fits(other):
            return len(other) == len(shape) and all(b in (a, 1) for a, b in zip(shape, other, strict=True))

        known = [value for value in self._values if fits(tensors[value.name].shape)]
        if self._random.random() < 0.5:
            return self._random.choice(known)
        rest = [extent if self._random.random() < 0.75 else 1 for extent in shape[1:]]
        return self._new_rows([BATCH, *rest]) if self._random.random() < 0.5 else self._new_weight(rest)

    def _add_statement(self):
        choose = self._random.choice
        tensors, _ = self._evaluate()
        kind = choose([VIEWS, EXACT, EXACT, KINKED, STEPS, ROUNDED, ROUNDED, ROUNDED, ROUNDED, UPDATES])
        template = choose(kind.strip().splitlines())
        states = [value for value in self._values if value.is_state]
        updates_input = bool(states) and kind is UPDATES
        a = choose(states) if updates_input else choose([*self._values, *self._values[-1:] * 4])
        shape = tensors[a.name].shape
        if len(shape) < (4 if "2d" in template else 2):
            raise ValueError("it has too few axes")
        makers = {
            "b": lambda: self._partner(shape, tensors),
            "c": lambda: self._partner(shape, tensors),
            "w": lambda: self._new_weight(shape[-1:]),
            "i": lambda: self._new_positions(shape),
        }
        fields = {name for _, name, _, _ in string.Formatter().parse(template)}
        operands = {"a": a} | {name: make() for name, make in makers.items() if name in fields}
        is_exact = all(value.is_exact for value in operands.values())
        if not is_exact and (kind is STEPS or (kind is KINKED and self._has_gradients) or updates_input):
            raise ValueError("eager's result would be no guide")

        names = {name: value.name for name, value in operands.items()}
        if updates_input and "b" in names:
            names["b"] = f"({names['b']}.detach() + 1)"
        result = a.name if updates_input else f"t{len(self._values)}"
        text = template.format(
            **names,
            t=result,
            d=self._random.randrange(1, len(shape)),
            e=self._random.randrange(1, len(shape)),
            k=self._random.randint(1, 4),
            s=choose([0.3, 0.73, 1.5, 2]),
            dtype=choose(FLOATS),
        )
        if updates_input:
            self._program.lines.append(text)
            return
        self._program.lines += (
            [f"{result} = {a.name}.clone()", text] if kind is UPDATES else [f"{result} = {text}"]
        )
        self._values.append(Value(result, is_exact and kind is not ROUNDED, a.is_state and kind is VIEWS))
