"""Objects that do something when they die, such as a file that is never closed.

Compiled code holds a callback's result until the call ends, so Python has to run the code in which one dies earlier.
"""

import ast
import dis
import inspect
import io
from types import FunctionType, GeneratorType
from typing import Any

from sdfgjit.frontend.callbacks.compound import can_run_in_python
from sdfgjit.frontend.core.frames import Frame, RestOfBlock
from sdfgjit.frontend.core.retracing import Refusal, RetraceHint, Treatment
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import own_nodes


def has_finalizer(kind: type | None) -> bool:
    """Whether the class has a finalizer. A generator's does not count, since most have nothing to do."""
    return kind is not GeneratorType and hasattr(kind, "__del__")


def makes_finalized(function: Any) -> bool:
    """Whether a call gives an instance with a finalizer, or a generator that has something to do when it is closed."""
    if issubclass(type(function), type):
        return has_finalizer(function)
    if type(function) is not FunctionType or not function.__code__.co_flags & inspect.CO_GENERATOR:
        return False
    # Every handler starts by pushing the exception. A generator that delegates closes the other one too.
    return any(each.opname in ("PUSH_EXC_INFO", "SEND") for each in dis.get_instructions(function))


def is_resource(kind: type | None) -> bool:
    """Whether an instance must not die early. Context managers often register a finalizer; a file only flushes."""
    return kind is not None and not issubclass(kind, io.IOBase) and (has_finalizer(kind) or hasattr(kind, "__exit__"))


def hint_for_resource(frame: Frame, call: ast.AST, is_generator: bool) -> RetraceHint | None:
    """The retrace hint that lets a call's result die when it does in Python, if that is before the function ends."""
    parts = list(ast.walk(frame.definition))
    has_loop = trees.contains(parts, ast.For, ast.While)
    closes = any(isinstance(part, ast.Attribute) and part.attr == "close" for part in parts)
    statement = next((step.current for step in reversed(frame.path) if isinstance(step, RestOfBlock)), None)
    if isinstance(statement, ast.For) and is_generator:
        return _hint_for_loop(frame, statement, call)
    if frame.caller and not closes:
        # A helper that is compiled by itself lets go of all that it holds when it returns.
        caller, node = frame.caller
        return (Treatment.SEPARATE, frame.key) if has_loop else (Treatment.CALLBACK, caller.site(node))
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if value is call:
            bindings = [part for part in parts if name in trees.variables([part], ast.Store, ast.Del)]
            if len(bindings) > 1 and not closes:
                raise Refusal(f"`{name}`, which is finalized when the name is rebound", "close it, or use `with`")
        case ast.Expr() | ast.Assign() if statement.value is not call or isinstance(statement, ast.Expr):
            return (Treatment.STATEMENT, frame.site(statement)) if can_run_in_python(frame, statement) else None
    return None


def _hint_for_loop(frame: Frame, loop: ast.For, call: ast.AST) -> RetraceHint | None:
    """The retrace hint that closes a generator when the loop over it is left early, if the loop can be."""
    exits = (ast.Break, ast.Return) if frame.caller else (ast.Break,)
    # A wrapper such as `zip` may stop before the generator does.
    walked = loop.iter
    while isinstance(walked, ast.Call) and getattr(walked.func, "id", None) == "enumerate" and walked.args:
        walked = walked.args[0]
    if walked is call and not trees.contains(own_nodes(loop), *exits):
        return None
    if not can_run_in_python(frame, loop):
        raise Refusal("a loop that may leave a generator before its `finally`", "move the loop into a helper")
    return Treatment.STATEMENT, frame.site(loop)
