"""Python's iterators that have a state or skip items, as the plain loops that they stand for.

A `for` statement over one is spelled out like one over a generator. One that is listed at once fills a list.
"""

import ast
import itertools
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from sdfgjit.frontend.callbacks import callees
from sdfgjit.frontend.callbacks.lookahead import peek
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import CallSite, Closure
from sdfgjit.frontend.core.registry import Role, replaces
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.syntax import trees, yields
from sdfgjit.frontend.syntax.walking import walk

_FILTER = """
def iterator(function, items):
    for item in items:
        if item if function is None else function(item):
            yield item
"""
_ACCUMULATE = """
def iterator(items, function):
    is_first = True
    for item in items:
        total = item if is_first else total + item if function is None else function(total, item)
        is_first = False
        yield total
"""
_PAIRWISE = """
def iterator(items):
    is_first = True
    for item in items:
        if not is_first:
            yield earlier, item
        earlier, is_first = item, False
"""
# By the iterator's identity: its generator, and the numbers of arguments that it takes. A missing one is None.
_GENERATORS = {
    id(filter): (_FILTER, (2,)),
    id(itertools.accumulate): (_ACCUMULATE, (1, 2)),
    id(itertools.pairwise): (_PAIRWISE, (1,)),
}


def _text_for(function: Any, call: ast.Call) -> str | None:
    """The text of the generator that stands for this call of the function, if there is one."""
    text, counts = _GENERATORS.get(id(function), (None, ()))
    return text if len(call.args) in counts and not (call.keywords or trees.contains(call.args, ast.Starred)) else None


@lru_cache(maxsize=256)
def _definition(text: str, call: ast.Call) -> ast.FunctionDef:
    """The function that a text defines, all at the place of the call."""
    (definition,) = ast.parse(text).body
    for part in ast.walk(definition):
        ast.copy_location(part, call)
    assert isinstance(definition, ast.FunctionDef)
    return definition


def spelled_out(evaluator: Evaluator, loop: ast.For, call: ast.Call) -> list[ast.stmt] | None:
    """The statements that stand for the loop, if the call that it goes over makes one of these iterators."""
    frame = evaluator.frame
    if not (text := _text_for(function := peek(frame, call.func), call)):
        return None
    callee = evaluator.value(call.func)  # This guards that later calls have the same one.
    frame.operands.clear()
    if callee is not function:
        return None
    generator, liveness = _definition(text, call), frame.liveness
    given = [*call.args, trees.located(ast.Constant(None), call)]
    arguments = dict(zip(trees.positional_names(generator), given, strict=False))
    make = partial(yields.spelled_out, loop, generator, arguments, liveness.new_name)
    return liveness.derived((loop, generator), lambda: liveness.admit(make(), loop))


def _listed(function: Any, evaluator: Evaluator, call: ast.Call, arguments: Sequence[Value]) -> Value:
    """The list of the iterator's items, if it is about to be listed. Any other iterator is Python's own."""
    frame, text = evaluator.frame, _text_for(function, call)
    takers = (part.func for part in walk(*frame.todo) if isinstance(part, ast.Call) and part.args == [call])
    is_listed = any(frame.operands.get(taker) is each for taker in takers for each in (list, tuple))
    given = [*arguments, None][:2]
    inner, items = given if function is filter else given[::-1]
    if not (text and is_listed) or v.is_opaque(items) or not (inner is None or callees.is_lowered(evaluator.b, inner)):
        return evaluator.python.run(call)
    head, body = text.replace("yield ", "members.append(").strip().split("\n", 1)
    definition = _definition(f"{head}\n    members = []\n{body})\n    return members", call)
    return evaluator.call(Closure(definition, frame), given, {}, CallSite(frame, call))


for _function in (filter, itertools.accumulate):
    replaces(_function, role=Role.SPECIAL)(partial(_listed, _function))
