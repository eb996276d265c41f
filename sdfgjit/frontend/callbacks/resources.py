"""Objects that do something when they die, such as a file that is never closed.

Compiled code holds a callback's result until the call ends, so Python has to run the code in which one dies earlier.
"""

import ast
from types import GeneratorType

from sdfgjit.frontend.callbacks.compound import can_run_in_python
from sdfgjit.frontend.frames import Frame, Sequel
from sdfgjit.frontend.lessons import Lesson, Way


def has_finalizer(kind: type | None) -> bool:
    """Whether the class has one. A generator's does not count, since a loop over one has to stay compiled."""
    return kind is not GeneratorType and hasattr(kind, "__del__")


def is_resource(kind: type | None) -> bool:
    """Whether an instance may do something when it dies. Context managers often register a finalizer."""
    return has_finalizer(kind) or hasattr(kind, "__exit__")


def lesson_for_resource(frame: Frame, call: ast.AST) -> Lesson | None:
    """What lets the result of a call die when it does in Python, if it does so before the function ends."""
    parts = list(ast.walk(frame.definition))
    has_loop = any(isinstance(part, (ast.For, ast.While)) for part in parts)
    closes = any(isinstance(part, ast.Attribute) and part.attr == "close" for part in parts)
    if frame.caller and not (has_loop or closes):
        return Way.CALLBACK, frame.caller.frame.site(frame.caller.node)
    statement = next((step.current for step in reversed(frame.path) if isinstance(step, Sequel)), None)
    is_named = isinstance(statement, ast.Assign) and statement.value is call
    if is_named or not isinstance(statement, (ast.Expr, ast.Assign)) or not can_run_in_python(frame, statement):
        return None
    return Way.STATEMENT, frame.site(statement)
