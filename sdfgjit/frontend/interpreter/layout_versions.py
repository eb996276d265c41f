"""Traces a loop's body once for each memory order that its arrays may have, so that each version fuses as usual."""

import ast
from collections.abc import Callable
from functools import partial

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.types import ArrayKind, kind_of_traced
from sdfgjit.frontend.core.values import Choice, Value, choice
from sdfgjit.frontend.interpreter.control import Control
from sdfgjit.frontend.syntax import trees
from sdfgjit.ir.expr import Expr

# Beyond this many branches inside each other, each operation branches for itself.
_DEEPEST = 3


def for_each_layout(control: Control, loop: ast.For | ast.While, body: Callable[[], None], depth: int = 0) -> None:
    """Trace the loop's body, in a branch for each memory order that an array which it uses may have."""
    frame, carried = control.frame, control.frame.liveness.carried[loop]
    varying = {name for name in carried if _varies_in_layout(frame.variables.get(name))}
    used = varying and varying & trees.mentioned(loop)
    if not used or depth == _DEEPEST:
        return body()
    before = dict(frame.variables)
    condition = v.alternatives(before[min(used)])[0][0]

    def version(holds: bool) -> None:
        decided = {name: _given(condition, holds, value) for name, value in before.items()}
        frame.variables = dict(decided)
        for_each_layout(control, loop, body, depth + 1)
        # What the body left alone needs no merging.
        frame.variables |= {name: before[name] for name, x in decided.items() if frame.variables.get(name) is x}

    live = carried | frame.liveness.on_exhaustion[loop]
    control.branch(condition, live, partial(version, True), partial(version, False))


def _varies_in_layout(value: Value) -> bool:
    """Whether the value may be either of two arrays of one rank, whose results would have different memory orders."""
    kinds = [kind for kind in map(kind_of_traced, v.possibilities(value)) if isinstance(kind, ArrayKind)]
    return len({(kind.order, kind.broadcast) for kind in kinds}) > len({len(kind.order) for kind in kinds})


def _given(condition: Expr, holds: bool, value: Value) -> Value:
    """The value, where the condition is known to hold or not to."""
    if not isinstance(value, Choice) or value.alternatives[0][0] is not condition:
        return value
    return value.alternatives[0][1] if holds else choice(value.alternatives[1:])
