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
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame, RestOfBlock
from sdfgjit.frontend.core.retracing import Refusal, RetraceHint, Treatment
from sdfgjit.frontend.introspection.libraries import package_of
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import own_nodes


def has_finalizer(kind: type | None) -> bool:
    """Whether the class has a finalizer. A generator's does not count, since most have nothing to do."""
    return kind is not GeneratorType and hasattr(kind, "__del__")


def finalized_class(function: Any) -> type | None:
    """The class of a call's result, if it has a finalizer or is a generator with something to do when closed."""
    if issubclass(type(function), type):
        return function if has_finalizer(function) else None
    if type(function) is not FunctionType or not function.__code__.co_flags & inspect.CO_GENERATOR:
        return None
    # Every handler starts by pushing the exception. A generator that delegates closes the other one too.
    cleans_up = any(each.opname in ("PUSH_EXC_INFO", "SEND") for each in dis.get_instructions(function))
    return GeneratorType if cleans_up else None


def is_resource(kind: type | None) -> bool:
    """Whether an instance must not die early. Context managers often register a finalizer; a file only flushes."""
    return kind is not None and not issubclass(kind, io.IOBase) and (has_finalizer(kind) or hasattr(kind, "__exit__"))


def let_die_in_time(b: Builder, frame: Frame, call: ast.AST, kind: type | None) -> None:
    """Trace again if need be, so that the call's result, of this class, is finalized when Python would do that."""
    if retrace_hint := _hint_for(frame, call, kind):
        b.require_hint(*retrace_hint)


def _hint_for(frame: Frame, call: ast.AST, kind: type | None) -> RetraceHint | None:
    """The retrace hint that lets a call's result die when it does in Python, if that is before the function ends."""
    parts = list(ast.walk(frame.definition))
    has_loop = trees.contains(parts, ast.For, ast.While)
    closes = any(isinstance(part, ast.Attribute) and part.attr == "close" for part in parts)
    statement = next((step.current for step in reversed(frame.path) if isinstance(step, RestOfBlock)), None)
    if isinstance(statement, ast.For) and kind is GeneratorType:
        return _hint_for_loop(frame, statement, call)
    if frame.caller and not closes:
        # A helper that is compiled by itself lets go of all that it holds when it returns.
        caller, node = frame.caller
        return (Treatment.SEPARATE, frame.key) if has_loop else (Treatment.CALLBACK, caller.site(node))
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if value is call:
            # A loop does let go of the last trip's result, but would miss what the user's own finalizer changes.
            recurs = frame.is_repeated and package_of(kind) == package_of(frame.function.value)
            if (recurs or _binding_count(name, parts) > 1) and not closes:
                raise Refusal(f"`{name}`, which is finalized when the name is rebound", "close it, or use `with`")
        case ast.Expr() | ast.Assign() if statement.value is not call or isinstance(statement, ast.Expr):
            return (Treatment.STATEMENT, frame.site(statement)) if can_run_in_python(frame, statement) else None
        case ast.Return() | ast.If() | ast.While() | ast.AugAssign() if consumer := _consumer(statement, call):
            is_last = isinstance(statement, ast.Return) and statement.value is consumer
            return None if is_last else (Treatment.WHOLE, frame.site(consumer))
    return None


def _binding_count(name: str, parts: list[ast.AST]) -> int:
    """The number of places in the source that bind or delete the name.

    A continuation repeats the body of a loop, and declares its unbound variables by annotations. Neither counts.
    """
    declared = [part.target for part in parts if isinstance(part, ast.AnnAssign)]
    names = (part for part in parts if isinstance(part, ast.Name) and part.id == name and part not in declared)
    return len({(each.lineno, each.col_offset) for each in names if not isinstance(each.ctx, ast.Load)})


def _consumer(statement: ast.stmt, call: ast.AST) -> ast.Call | None:
    """The innermost other call that has this one among its parts."""
    calls = (part for part in ast.walk(statement) if isinstance(part, ast.Call) and part is not call)
    around = [each for each in calls if any(part is call for part in ast.walk(each))]
    return around[-1] if around else None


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
