"""The state of one call being traced."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

from sdfgjit.frontend.liveness import Liveness, analyze
from sdfgjit.frontend.merge import Edge
from sdfgjit.frontend.source import Definition
from sdfgjit.frontend.values import Foreign, Value

# The variable that carries a helper's result to its caller.
RESULT = "return"


@dataclass
class Target:
    """The end of a block, and the paths that jump to it."""

    label: str
    edges: list[Edge] = field(default_factory=list)


@dataclass(eq=False)
class Frame:
    definition: Definition
    # The Python function whose globals and closure cells this sees.
    function: Foreign
    # The frame of the enclosing function, for one that is defined inside the traced code.
    parent: Frame | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    on_return: Target | None = None
    on_break: Target | None = None
    on_continue: Target | None = None

    @property
    def liveness(self) -> Liveness:
        return _liveness(self.definition)

    @property
    def is_users(self) -> bool:
        """Whether its lines are the ones to show in errors and reports."""
        return not (self.function.value.__module__ or "").startswith("sdfgjit.")


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that is defined inside the traced code."""

    definition: Definition
    frame: Frame
    defaults: dict[str, Value]
    born: int

    is_traced = True


_liveness = lru_cache(maxsize=512)(analyze)
