"""Finds the lists that a function only appends to and makes into an array; see `containers/histories.py`."""

import ast
from functools import lru_cache

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.frontend.syntax.trees import Code

_JOINING = {"array", "asarray", "stack", "vstack"}


def history(b: Builder, frame: Frame, node: Code, members: Value) -> Value | None:
    """A history in place of the list that the node has made, if the list is used like one."""
    retrace_hint = Treatment.OBJECT, (history, frame.site(node))
    if node not in _histories(frame.definition) or b.recursions or b.has_hint(*retrace_hint):
        return None
    from sdfgjit.frontend.containers.histories import History

    return History(b, retrace_hint, v.members(members))


@lru_cache(maxsize=256)
def _histories(definition: Definition) -> frozenset[ast.AST]:
    """The list displays whose variables are assigned once, appended to and joined, and at most measured besides."""
    displays: dict[ast.AST, ast.expr] = {}
    uses: dict[ast.AST, str] = {}
    parts = list(ast.walk(definition))
    for part in parts:
        match part:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                displays |= {name: x for name, x in zip(targets, values, strict=False) if isinstance(x, ast.List)}
            case ast.Assign([target], ast.List() as display):
                displays[target] = display
            case ast.Call(ast.Attribute(owner, "append"), [_]):
                uses[owner] = "append"
            case ast.Call(ast.Attribute(_, name), [members, *_]) if name in _JOINING:
                uses[members] = "join"
            case ast.Call(ast.Name("len"), [members]):
                uses[members] = "len"

    def is_history(target: ast.AST) -> bool:
        others = (x for x in parts if isinstance(x, ast.Name) and x is not target and x.id == getattr(target, "id", ""))
        return {uses.get(other) for other in others} - {"len"} == {"append", "join"}

    return frozenset(display for target, display in displays.items() if is_history(target))
