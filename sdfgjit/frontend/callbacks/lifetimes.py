"""Makes Python's objects die when they would in Python, so that a file is flushed or a folder removed in time.

The program lets go of an object after its last use (`passes/memory/object_release.py`). Every callback and exit
counts as a use of all that the variables hold, so no Python code can tell that from the moment when the last name goes.

Compiled code could tell, if a finalizer changes what the trace has read. So the objects that may have one are logged,
and `interpreter/finalizers.py` checks outside state where they die.
"""

import ast
import dis
import gc
import io
import sys
import weakref
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from sdfgjit.frontend.boundary.escapes import is_quiet
from sdfgjit.frontend.callbacks.fragments import read_at_once
from sdfgjit.frontend.callbacks.known import is_plain_class
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import CallSite, Closure, Frame
from sdfgjit.frontend.core.retracing import Retrace
from sdfgjit.frontend.core.types import ObjectKind, Type
from sdfgjit.frontend.core.values import Foreign, Opaque, Traced, Value
from sdfgjit.frontend.instances.instance import Instance, held_by

Object = Opaque | Foreign
# These are held by modules, and lead to all else.
_LASTING = ModuleType, type, FunctionType
_FILES = io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO
_MOST_SEARCHED = 200


class Held:
    """What a continuation gets for a variable that it will not read, but that still keeps objects alive."""

    __slots__ = ("objects",)

    def __init__(self, *objects: Any) -> None:
        self.objects: list[Any] = [x for each in objects for x in (each.objects if type(each) is Held else [each])]


def objects_in(value: Value) -> Iterator[Object]:
    """The Python objects that a value keeps alive, and whose death could be noticed."""
    if isinstance(value, (Opaque, Foreign)):
        kind = value.python_class
        if not (is_plain_class(kind) or (isinstance(value, Foreign) and issubclass(type(value.value), _LASTING))):
            yield value
    elif isinstance(value, v.Unmergeable):
        if any(map(may_finalize, value.lost)) and any(value.retrace_hints):  # Real containers would keep them.
            raise Retrace(*filter(None, value.retrace_hints))
    elif isinstance(value, Instance):
        found = [each for part in held_by(value) if not isinstance(part, Closure) for each in objects_in(part)]
        if any(map(may_finalize, found)):  # Only a real object would let go of it at the right time.
            value.make_real()
        yield from found
    elif isinstance(value, Closure):
        captured = map(value.frame.variables.get, sorted(value.frame.liveness.captured))
        yield from (each for part in captured if not isinstance(part, Closure) for each in objects_in(part))
    elif isinstance(value, (v.Choice, v.Method, tuple, list, dict)):
        for part in value.parts if isinstance(value, Traced) else v.members(value):
            yield from objects_in(part)


def is_given(b: Builder, value: Object) -> bool:
    """Whether the object came from outside. The call itself then holds it, until the program is left."""
    return isinstance(value, Foreign) or value.container in b.aliases.given


def owned_in(b: Builder, frame: Frame, value: Value) -> list[Object]:
    """The objects in a value that may have no other owner than the traced code."""
    found = list(objects_in(value))
    if not found or any(each.owns_arguments for each in frame.callers):
        return found
    return [each for each in found if not is_given(b, each)]


def owned_by_name(b: Builder, frame: Frame) -> dict[str, list[Object]]:
    """The objects that each of a frame's variables owns."""
    # Another function may have changed what a cell holds.
    named = (pair for pair in frame.variables.items() if pair[0] not in frame.cells and not is_temporary(pair[0]))
    owned = {name: objects for name, value in named if (objects := owned_in(b, frame, value))}
    frame.holders.update(owned)
    return owned


def held_objects(b: Builder, frame: Frame) -> Iterator[Object]:
    """The objects that a frame, and those that wait for it, keep alive: by their variables, and as operands."""
    moved: Collection[ast.AST] = ()
    for each in frame.callers:
        yield from (cell for cell in each.cells.values() if isinstance(cell, Opaque))
        for objects in owned_by_name(b, each).values():
            yield from objects
        yield from owned_in(b, each, tuple(value for node, value in each.operands.items() if node not in moved))
        moved = _moved_operands(each.caller) if each.caller else ()


def _moved_operands(site: CallSite) -> Collection[ast.AST]:
    """The operands that only the callee holds during a call. CPython moves them into the frame of a plain function."""
    node = site.node
    if not isinstance(node, ast.Call) or read_at_once(node):
        return ()
    callee = site.frame.operands.get(node.func)
    function = callee.function if isinstance(callee, v.Method) else callee
    is_plain = isinstance(function, Closure) or (isinstance(function, Foreign) and type(function.value) is FunctionType)
    return {*node.args, *(keyword.value for keyword in node.keywords)} if is_plain else ()


def is_temporary(name: str) -> bool:
    """Whether the variable is a continuation's, for a value that had no name in the user's code."""
    return name.startswith(".")


def log_finalizable(b: Builder, value: Value) -> None:
    """Record the objects with finalizers in a value that has no name yet."""
    b.objects.finalizable += filter(may_finalize, objects_in(value))


def log_displaced(b: Builder, is_finalizable: bool) -> None:
    """Record that a store or a removal may drop an object, of which it may be known that it `is_finalizable`."""
    if is_finalizable or b.objects.has_unnamed_finalizable:
        b.objects.finalizable.append(Opaque(""))


def may_finalize(value: Object) -> bool:
    """Whether the object, or a member that it had when it was seen, does something when it dies."""
    if isinstance(value, Foreign):
        return reaches_finalizer(value.value)
    return value.finalizes or _has_finalizer(value.kind, value.hints)


def _has_finalizer(kind: type | None, member_types: Mapping[object, Type]) -> bool:
    members = (each for type_ in member_types.values() for each in type_.kinds if isinstance(each, ObjectKind))
    return hasattr(kind, "__del__") or any(_has_finalizer(each.kind, each.hints) for each in members)


def reaches_finalizer(root: Any) -> bool:
    """Whether a real object, or one of the nearest that it refers to, has something to do when it dies."""
    pending = [root]
    for each in pending:
        kind = type(each)
        if issubclass(kind, _LASTING) or is_plain_class(kind) or _is_logger(kind):
            continue
        if kind is GeneratorType:
            if each.gi_frame and _cleans_up(each.gi_code):
                return True
        elif (hasattr(kind, "__del__") and not (kind in _FILES and each.closed)) or _is_weakly_watched(each):
            return True
        pending += gc.get_referents(each)[: max(_MOST_SEARCHED - len(pending), 0)]
    return False


def _is_logger(kind: type) -> bool:
    """Whether it is the class of the loggers, which `logging` keeps for ever, with their handlers."""
    return kind is getattr(sys.modules.get("logging"), "Logger", None)


def _is_weakly_watched(value: Any) -> bool:
    """Whether a weak reference may act on the object's death. Those of `Escapes` to an array tell nobody."""
    if type(value) is not np.ndarray:
        return bool(weakref.getweakrefcount(value))
    return not all(type(each) is weakref.ref and is_quiet(each) for each in weakref.getweakrefs(value))


@lru_cache(maxsize=256)
def _cleans_up(code: CodeType) -> bool:
    """Whether a generator has a handler. Every one starts by pushing the exception."""
    return any(each.opname == "PUSH_EXC_INFO" for each in dis.get_instructions(code))
