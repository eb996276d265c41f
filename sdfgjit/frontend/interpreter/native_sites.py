"""Decides which expressions make a native container (`frontend/containers`), and makes it.

A list or a dict is first taken apart. Where that fails, the hint NATIVE makes it native, and then OBJECT a Python
object. Sets and the containers of `collections` are native at first. The lowerings are imported when one is made.
"""

import ast
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable

from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.lookahead import peek
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.moves import Movable, hint_to_be_movable
from sdfgjit.frontend.core.natives import fits
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint, Treatment
from sdfgjit.frontend.core.texts import is_character
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.syntax.trees import Code

_CLASSES = {kind.__name__: kind for kind in (list, set, deque, Counter, defaultdict)}
_MOST_UNROLLED = 3
# The nodes that `makes_one` may hold for.
MAKING = frozenset((ast.BinOp, ast.Call, ast.Dict, ast.Set))


def are_allowed(emitter: Emitter, frame: Frame) -> bool:
    """Whether the frame may make native containers, which only the CPU has."""
    may_go_anywhere = emitter.is_preview and not emitter.inputs.b.has_hint(Treatment.NATIVE)
    return emitter.feedback.may_outline and not (may_go_anywhere or emitter.inputs.homes) and frame.is_user_code


def is_plain(value: Value) -> bool:
    """Whether the value is a list or dict that is taken apart, and whose members may do for a native one."""
    if type(value) is not v.TracedList and type(value) is not v.TracedDict:
        return False
    if value and isinstance(value, list) and all(map(_may_be_inner, value)):
        return True
    parts = v.within((*value, *value.values()) if isinstance(value, dict) else tuple(value))
    return all(part is None or type(part) is tuple or v.is_number(part) or is_character(part) for part in parts)


def _may_be_inner(value: Value) -> bool:
    """Whether the value is a list that is, or could be made, a native one of numbers or tuples."""
    is_flat = not any(v.class_of(each) is list for each in v.members(value))
    return v.class_of(value) is list and is_flat and (isinstance(value, Movable) or bool(hint_to_be_movable(value)))


def require_few(node: Code, value: Value, site: Hashable) -> None:
    """Have a comprehension be a loop, if unrolling it has made many native lists. Each would need code of its own."""
    if isinstance(node, ast.ListComp) and sum(isinstance(each, Movable) for each in v.members(value)) > _MOST_UNROLLED:
        raise Retrace((Treatment.LOOP, site))


def converted(b: Builder, value: Value, site: Hashable) -> Value:
    """A native container with the members of one that `is_plain`."""
    from sdfgjit.frontend.containers import making

    outer, b.site = b.site, site
    try:
        found = making.dict_of(b, list(value.items())) if isinstance(value, dict) else making.list_of(b, value)
    finally:
        b.site = outer
    if found is None:
        raise Retrace((Treatment.OBJECT, site))
    return found


def _called_class(frame: Frame, node: ast.Call) -> type | None:
    """The class of container that a call with plain arguments is likely to be of."""
    kind = _CLASSES.get(getattr(node.func, "id", None) or getattr(node.func, "attr", ""))
    if kind is None or peek(frame, node.func) is not kind or not all(keyword.arg for keyword in node.keywords):
        return None
    # A generator may have a condition, which only a comprehension's loop can have.
    return None if any(isinstance(each, (ast.Starred, ast.GeneratorExp)) for each in node.args) else kind


def _is_made_on_demand(frame: Frame, node: Code) -> bool:
    """Whether the node makes a list or dict that may be too long, or have too little known, to be taken apart."""
    match node:
        case ast.BinOp(op=ast.Mult()):
            return isinstance(node.left, ast.List) or isinstance(node.right, ast.List)
        case ast.Dict():
            return None not in node.keys
    return isinstance(node, ast.Call) and _called_class(frame, node) is list


def _is_plain_set(node: ast.Set) -> bool:
    """Whether the members are added one by one. Python starts from a frozen set for three constants or more."""
    are_constant = not any(isinstance(part, ast.Name) for part in ast.walk(node))
    return not (are_constant and len(node.elts) > 2) and not any(isinstance(each, ast.Starred) for each in node.elts)


def makes_one(b: Builder, frame: Frame, node: Code) -> bool:
    """Whether `made` lowers the node, which is at the builder's site."""
    if _is_made_on_demand(frame, node):
        is_wanted = b.has_hint(Treatment.NATIVE, b.site)
    elif isinstance(node, ast.Set):
        is_wanted = _is_plain_set(node)
    else:
        is_wanted = isinstance(node, ast.Call) and _called_class(frame, node) is not None
    return is_wanted and not b.has_hint(Treatment.OBJECT, b.site)


def made(python: PythonRunner, operand: Callable[[ast.expr], Value], node: Code) -> Value:
    """The native container that the node makes; or Python's result, if the operands are not for one."""
    from sdfgjit.frontend.containers import making

    b = python.inputs.b
    found: Value = None
    match node:
        case ast.BinOp():
            left, right = operand(node.left), operand(node.right)
            found = making.repeated(b, left, right) or making.repeated(b, right, left)
        case ast.Set():
            found = making.set_of(b, [materialized(b, operand(each)) for each in node.elts])
        case ast.Dict():
            parts = [
                materialized(b, operand(x)) for pair in zip(node.keys, node.values, strict=True) for x in pair if x
            ]
            found = making.dict_of(b, list(zip(parts[::2], parts[1::2], strict=True)))
        case ast.Call():
            kind, function = _called_class(python.frame, node), operand(node.func)
            if isinstance(function, v.Foreign):
                python.inputs.pin(function)
            arguments = [operand(each) for each in node.args]
            keywords = {str(each.arg): operand(each.value) for each in node.keywords}
            is_that_class = kind and getattr(function, "value", function) is kind
            if kind and is_that_class and fits(making.MAKERS[kind], len(arguments) + 1, tuple(keywords)):
                found = making.MAKERS[kind](b, *arguments, **keywords)
    return found or python.run(node)


def fallback(b: Builder, frame: Frame, node: Code) -> RetraceHint | None:
    """The hint for a native container that may make the node possible to lower: the one it makes, or looks into."""
    if _is_made_on_demand(frame, node):
        return Treatment.NATIVE, b.site
    match node:
        case (
            ast.Subscript(value=subject)
            | ast.Assign(targets=[ast.Subscript(value=subject)])
            | ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[subject])
            | ast.Call(func=ast.Attribute(value=subject))
        ):
            return hint_to_be_movable(frame.operands.get(subject))
        case ast.BinOp(op=ast.Add()):
            return hint_to_be_movable(frame.operands.get(node.left))
    return None
