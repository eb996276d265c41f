"""Decides whether a loop over a call of the user's generator function is traced as that function's code."""

import ast
import inspect
from functools import partial
from types import FunctionType
from typing import Any

from sdfgjit.frontend.callbacks.lookahead import peek
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.interpreter import iterator_loops
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.syntax import trees, yields
from sdfgjit.frontend.syntax.definitions import plain_generator

# Generators that call each other would be spelled out without end.
_DEEPEST = 40
_CONSTANT_TYPES = bool, int, float, str, type(None)


def inlined_generator(evaluator: Evaluator, loop: ast.For) -> list[ast.stmt] | None:
    """The statements that stand for the loop, if it goes over a generator that can be spelled out."""
    frame, call = evaluator.frame, loop.iter
    if not isinstance(call, ast.Call) or not frame.is_user_code or len(frame.path) > _DEEPEST:
        return None
    if statements := iterator_loops.spelled_out(evaluator, loop, call):
        return statements
    function = _probable_callee(frame, call.func)
    generator = plain_generator(function, frame.function.value)
    if generator is None or any(map(frame.encloses, yields.outside_names(generator))):
        return None
    if any(evaluator.b.has_hint(Treatment.VOLATILE, name) for name in trees.mentioned(call.func)):
        return None
    callee, given = evaluator.value(call.func), list(call.args)  # This guards that later calls have the same one.
    frame.operands.clear()
    if isinstance(callee, v.Method) and isinstance(call.func, ast.Attribute):
        callee, given = callee.function, [call.func.value, *given]
    if not (isinstance(callee, v.Foreign) and callee.value is function):
        return None
    evaluator.inputs.pin(callee)
    if (arguments := _arguments(evaluator, callee, generator, given, call.keywords)) is None:
        return None
    liveness = frame.liveness
    make = partial(yields.spelled_out, loop, generator, arguments, liveness.new_name)
    defaults = tuple(repr(each.value) for each in arguments.values() if isinstance(each, ast.Constant))
    return liveness.derived((loop, generator, defaults), lambda: liveness.admit(make(), loop))


def _probable_callee(frame: Frame, node: ast.expr) -> Any:
    """The function that a name or a method of a variable stands for, found without any effect."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        home = frame.home(node.value.id)
        if home and isinstance(owner := home.variables.get(node.value.id), v.Foreign):
            return inspect.getattr_static(owner.value, node.attr, None)
    return peek(frame, node)


def _arguments(
    evaluator: Evaluator, callee: v.Foreign, generator: ast.FunctionDef, given: list[ast.expr], named: list[ast.keyword]
) -> dict[str, ast.expr] | None:
    """The expression for each parameter, in the order of evaluation; or None unless the call is a plain one."""
    listed, positional = generator.args, trees.positional_names(generator)
    by_keyword = {parameter.arg for parameter in (*listed.args, *listed.kwonlyargs)}.difference(
        positional[: len(given)]
    )
    if trees.contains(given, ast.Starred) or len(given) > len(positional):
        return None
    if not all(keyword.arg in by_keyword for keyword in named):
        return None
    found = dict(zip(positional, given, strict=False)) | {str(keyword.arg): keyword.value for keyword in named}
    for name in (*positional, *(parameter.arg for parameter in listed.kwonlyargs)):
        if name not in found:
            get = partial(_default_text, name)
            if not get(callee.value):
                return None
            text = evaluator.inputs.member(callee, f":{name} default text", get)
            if type(text) is not str:
                return None
            found[name] = ast.Constant(_default(name, callee.value))
    return found


def _default(name: str, function: FunctionType) -> Any:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    from_last = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return (dict(from_last) | (function.__kwdefaults__ or {})).get(name, inspect.Parameter.empty)


def _default_text(name: str, function: FunctionType) -> str:
    """The text of a parameter's default, which a guard can compare; or nothing, if that is no plain constant."""
    default = _default(name, function)
    return repr(default) if type(default) in _CONSTANT_TYPES else ""
