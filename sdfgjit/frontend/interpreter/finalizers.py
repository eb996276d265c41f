"""Lets compiled code see what a finalizer has done, at the end of the expression or statement in which its object dies.

The objects that may be about to die are in a log. Each function here looks at the part that its node has added.
"""

import ast
import inspect
from collections.abc import Iterable

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.callbacks import lifetimes
from sdfgjit.frontend.callbacks.lifetimes import Object, may_finalize, objects_in
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.values import Foreign, Opaque, TracedContainer, Value
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.python import members
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.trees import Code


def note_unbinding(b: Builder, frame: Frame, old: Value) -> None:
    """Record that a variable no longer has this value."""
    for each in lifetimes.owned_in(b, frame, old):
        # An object may have been given a file since it was seen. Outside loops, a needless check costs little.
        is_users = each.python_class not in (None, lifetimes.Held) and not is_library(each.python_class)
        may_own_one = b.objects.has_unnamed_finalizable and not lifetimes.is_given(b, each)
        if may_finalize(each) or may_own_one or (is_users and not frame.is_repeated):
            b.objects.finalizable.append(each)


def note_replacement(inputs: Inputs, owner: Foreign, name: str) -> None:
    """Record that an attribute of an outside object is about to be assigned."""
    b, old = inputs.b, inspect.getattr_static(owner.value, name, None)
    if b.has_hint(Treatment.VOLATILE, name):
        lifetimes.log_displaced(b, lifetimes.reaches_finalizer(old))
    elif (
        lifetimes.reaches_finalizer(old) or inputs.attribute_variable(owner, name) in b.objects.attributes_with_objects
    ):
        lifetimes.log_finalizable(b, members.get_attribute(inputs, owner, name))


def after_expression(python: PythonRunner, node: ast.expr, value: Value, logged: int) -> None:
    """Check outside state if an object has died in the expression. `logged` is the length of the log before it."""
    log = python.inputs.b.objects.finalizable
    if len(log) <= logged:
        return
    if _check(python, node, value, log[logged:]):
        del log[logged:]
    # A result may have taken an object over, as `zip` does with a generator.
    log += (each for each in objects_in(value) if isinstance(each, Opaque) and each not in log[logged:])


def before_statement(b: Builder, frame: Frame) -> int:
    """Log the objects that a statement could take out of traced lists and dicts. Returns the log's former length."""
    logged = len(b.objects.finalizable)
    for value in map(frame.variables.get, sorted(frame.holders)):
        if isinstance(value, TracedContainer):
            b.objects.finalizable += filter(may_finalize, lifetimes.owned_in(b, frame, value))
    return logged


def after_statement(python: PythonRunner, statement: ast.stmt, logged: int) -> None:
    """Check outside state if an object has died in the statement. `logged` is the length of the log before it."""
    b, frame = python.inputs.b, python.frame
    if frame.owns_arguments:
        liveness = frame.liveness
        for name in filter(lifetimes.is_temporary, sorted(liveness.before[statement] - liveness.after[statement])):
            lifetimes.log_finalizable(b, frame.variables.get(name))
    if candidates := b.objects.finalizable[logged:]:
        step = trees.located(ast.Pass(), statement)
        frame.todo, frame.operands = [step], {}
        _check(python, step, None, candidates)
        if not hasattr(statement, "body"):  # A jump may have skipped the check of a compound statement.
            del b.objects.finalizable[logged:]


def _check(python: PythonRunner, node: Code, value: Value, candidates: Iterable[Object]) -> bool:
    """Emit a check after the node, which has this value, if one of the objects has died. Returns whether it did."""
    b, frame, emitter = python.inputs.b, python.frame, python.emitter
    if emitter.is_preview or not (frame.is_resumable and emitter.may_call_back(frame)):
        return False
    held = set(map(_key, (*lifetimes.held_objects(b, frame), *objects_in(value))))
    dead = [each for each in candidates if _key(each) not in held]
    if any(lifetimes.is_given(b, each) for each in dead):
        emitter.resume(frame, node, value, is_planned=True)
        raise Unreachable
    if dead:
        b.objects.has_unnamed_finalizable = True
        python.notice_changes(node, value)
    return bool(dead)


def _key(value: Object) -> str:
    return value.container if isinstance(value, Opaque) else value.path
