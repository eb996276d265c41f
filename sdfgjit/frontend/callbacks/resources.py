"""Objects that do something when they die, such as a file that is never closed.

Compiled code holds a callback's result until the call ends, so Python has to run the code in which one dies earlier.
"""

import ast
import io
from types import GeneratorType

from sdfgjit.frontend.callbacks.compound import can_run_in_python
from sdfgjit.frontend.frames import Frame, Sequel
from sdfgjit.frontend.lessons import Lesson, Refusal, Way


def has_finalizer(kind: type | None) -> bool:
    """Whether the class has one. A generator's does not count, since a loop over one has to stay compiled."""
    return kind is not GeneratorType and hasattr(kind, "__del__")


def is_resource(kind: type | None) -> bool:
    """Whether an instance must not die early. Context managers often register a finalizer; a file only flushes."""
    return kind is not None and not issubclass(kind, io.IOBase) and (has_finalizer(kind) or hasattr(kind, "__exit__"))


def lesson_for_resource(frame: Frame, call: ast.AST) -> Lesson | None:
    """What lets the result of a call die when it does in Python, if it does so before the function ends."""
    parts = list(ast.walk(frame.definition))
    has_loop = any(isinstance(part, (ast.For, ast.While)) for part in parts)
    closes = any(isinstance(part, ast.Attribute) and part.attr == "close" for part in parts)
    if frame.caller and not (has_loop or closes):
        return Way.CALLBACK, frame.caller.frame.site(frame.caller.node)
    match next((step.current for step in reversed(frame.path) if isinstance(step, Sequel)), None):
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if value is call:
            bindings = [
                x for x in parts if isinstance(x, ast.Name) and x.id == name and not isinstance(x.ctx, ast.Load)
            ]
            if len(bindings) > 1 and not closes:
                raise Refusal(f"`{name}`, which is finalized when the name is rebound", "close it, or use `with`")
        case ast.Expr() | ast.Assign() as statement if statement.value is not call or isinstance(statement, ast.Expr):
            return (Way.STATEMENT, frame.site(statement)) if can_run_in_python(frame, statement) else None
    return None
