"""How each ATen operator is written in the language. Importing a module here registers its rules."""

from surefuse._torch.rules import (  # noqa: F401
    activations,
    adaptive_pooling,
    arithmetic,
    attention,
    bounds,
    creation,
    grouped_products,
    indexing,
    losses,
    norms,
    pooling,
    products,
    reductions,
    scatters,
    sorting,
    special,
    updates,
    views,
    windows,
)
from surefuse._torch.rules.registry import (
    DECOMPOSED,
    RULES,
    EagerRaises,
    Kind,
    Rule,
    Type,
    Unsupported,
    rule_for,
)

__all__ = ["DECOMPOSED", "RULES", "EagerRaises", "Kind", "Rule", "Type", "Unsupported", "rule_for"]
