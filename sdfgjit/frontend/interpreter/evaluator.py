"""The base of expression evaluation: what happens around every node, whatever its kind.

`expressions.py` adds a case for each kind of node. The modules between the two, such as `assignment.py` and
`comprehensions.py`, need only this class.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any, Protocol

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.effects import has_no_hooks
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional, materialized
from sdfgjit.frontend.core.frames import CallSite, Closure, Frame
from sdfgjit.frontend.core.registry import Depth
from sdfgjit.frontend.core.retracing import Treatment, avoidable
from sdfgjit.frontend.core.scalars import has_truth, truth
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.core.view_identities import mark_views
from sdfgjit.frontend.interpreter import finalizers, history_sites, native_sites, stop_flags
from sdfgjit.frontend.interpreter.text_results import as_text
from sdfgjit.frontend.interpreter.variables import NameResolver
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.python import members
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import suspends
from sdfgjit.frontend.syntax.source import Definition, suspending_function
from sdfgjit.frontend.syntax.trees import Code
from sdfgjit.ir.expr import Expr, negation


class Call(Protocol):
    """Traces a call, and gives its value. `site` is the expression that has this value, if there is one."""

    def __call__(
        self, function: Value, arguments: Sequence[Value], keywords: dict[str, Value], site: CallSite | None = None
    ) -> Value: ...


class Evaluator(ABC):
    """Gives the values of the expressions of one frame."""

    def __init__(self, emitter: Emitter, call: Call, frame: Frame) -> None:
        self.b, self.inputs, self.emitter = emitter.inputs.b, emitter.inputs, emitter
        self.call, self.frame = call, frame
        self.python = PythonRunner(emitter, frame, self.operand)
        self.variables = NameResolver(self.python)
        # The region in which the present statement began. A part of it that is in another may not run.
        self.statement_region: object = None
        self._has_native_containers = native_sites.are_allowed(emitter, frame)

    @abstractmethod
    def _evaluate(self, node: ast.expr) -> Value:
        """The node's value, by the lowering for its kind."""

    def within(self, frame: Frame) -> Evaluator:
        """An evaluator for another frame."""
        return type(self)(self.emitter, self.call, frame)

    def value(self, node: ast.expr) -> Value:
        """Trace an expression. Its value takes the place of its parts' among the frame's operands."""
        operands, mark = self.frame.operands, self.b.names.mark()
        count, logged = len(operands), len(self.b.objects.finalizable)
        try:
            value = self.lowered(node, partial(self._evaluate, node))
        finally:
            while len(operands) > count:
                operands.popitem()
        finalizers.after_expression(self.python, node, value, logged)
        value = self.record(node, as_text(self.python, node, value), mark)
        if v.is_from_outside(value):
            stop_flags.note_read(self.b, value)
        return value

    def operand(self, node: ast.expr) -> Value:
        """The value of a part of what is being evaluated, which is traced only if it has not been yet."""
        return self.frame.operands[node] if node in self.frame.operands else self.value(node)

    def record(self, node: ast.expr, value: Value, mark: int) -> Value:
        """Make the value, which was traced since `mark`, the node's. Python would go on from here with it."""
        self.frame.operands[node] = value = self.identified(node, value, mark)
        self.frame.began = self.b.now()
        return value

    def lowered(self, node: Code, lower: Callable[[], Value]) -> Value:
        """The result of `lower`, which lowers the node. If that fails, the next attempt leaves the node to Python."""
        if isinstance(node, (ast.Constant, trees.Given)):
            return lower()
        b, frame, outer, site = self.b, self.frame, self.frame.node, self.frame.site(node)
        frame.node, frame.began = node, b.now()
        outer_site, b.site = b.site, site if self._has_native_containers else None
        try:
            if b.has_hint(Treatment.WHOLE, site):
                return self.python.run_whole(node)
            if b.has_hint(Treatment.CALLBACK, site):
                return self.python.run(node)
            if type(node) in native_sites.MAKING and b.site and native_sites.makes_one(b, frame, node):
                return native_sites.made(self.python, self.operand, node)
            return lower()
        except UnsupportedError as error:
            avoidable(error, native_sites.fallback(b, frame, node) if b.site else None)
            raise avoidable(error, (Treatment.CALLBACK, site) if self.emitter.may_call_back(frame) else None) from None
        finally:
            frame.node, frame.began, b.site = outer, None, outer_site
            b.changes.forbidden.pop(frame, None)

    def identified(self, node: Code, value: Value, mark: int) -> Value:
        """The value, tied to the node if it is a container, iterator or function that was made since `mark`.

        A later attempt can then make a real Python object of it, at this very place.
        """
        if not isinstance(value, (v.TracedContainer, v.Items, v.TracedFunction)) or value.retrace_hint:
            return value
        if value.created_at > mark and self._has_native_containers and native_sites.is_plain(value):
            site = self.frame.site(node)
            native_sites.require_few(node, value, site)
            if not self.b.has_hint(Treatment.OBJECT, site):
                value.retrace_hint = Treatment.NATIVE, site
                return native_sites.converted(self.b, value, site) if self.b.has_hint(Treatment.NATIVE, site) else value
        if value.created_at > mark and self.emitter.may_call_back(self.frame):
            site = self.frame.site(node)
            value.retrace_hint = Treatment.OBJECT, site
            if self.b.has_hint(Treatment.OBJECT, site):
                found = self._has_native_containers and history_sites.history(self.b, self.frame, node, value)
                return found or self.python.as_object(node, value)
            if isinstance(value, v.TracedFunction) and self.b.has_hint(Treatment.SHARED, site):
                value.shared = self.python.as_object(node, value)
        return value

    def condition(self, node: ast.expr) -> Expr:
        """The truth of an expression. The operands of its `and` and `or` need no common type."""
        if isinstance(node, ast.BoolOp):
            parts = [partial(self._truth_value, operand) for operand in node.values]
            return truth(self.b, self.short_circuit(node, isinstance(node.op, ast.And), parts))
        seen = len(self.b.objects.outside_reads)
        condition = self.python.truth(node, self.value(node))
        stop_flags.note_test(self.b, self.frame, node, condition, seen)
        return condition

    def _truth_value(self, node: ast.expr) -> Value:
        return v.number(bool, self.condition(node))

    def short_circuit(self, node: ast.expr, is_and: bool, parts: Sequence[Callable[[], Value]]) -> Value:
        """The value of `and` or `or` on the parts, each of which is traced only on the path that needs it."""
        first = parts[0]()
        if len(parts) == 1:
            return first
        # The value itself may be the result, so a callback for its truth must not be able to stop compiled code.
        if not has_truth(first) and not has_no_hooks(first, Depth.TOP):
            raise UnsupportedError(f"the truth of {v.describe(first)}", "compare it with None instead")
        is_true = self.python.truth(node, first)
        # On the path that returns it, a bool is known.
        final = (not is_and) if v.kind_of(first) is bool else first
        rest = partial(self.short_circuit, node, is_and, parts[1:])
        return conditional(self.b, is_true if is_and else negation(is_true), rest, lambda: final)

    def closure(self, node: Definition) -> Closure:
        """The function that a `def` or a lambda makes, with the values of its defaults."""
        retrace_hint = Treatment.OBJECT, self.frame.site(node)
        if suspends(node) and retrace_hint not in self.b.retrace_hints:
            raise avoidable(suspending_function(getattr(node, "name", "a lambda")), retrace_hint)
        listed, positional = node.args, trees.positional_names(node)
        names = positional[len(positional) - len(listed.defaults) :] + [each.arg for each in listed.kwonlyargs]
        defaults = zip(names, listed.defaults + listed.kw_defaults, strict=True)
        values = {name: materialized(self.b, self.value(default)) for name, default in defaults if default}
        return Closure(node, self.frame, values, self.b.timestamp())

    def pairs(
        self, keys: Sequence[Any], values: Sequence[ast.expr], materialize: bool = True
    ) -> Iterator[tuple[Any, Value]]:
        """The items of a dict display, or the keywords of a call. A key of None spreads its value."""
        for key_node, node in zip(keys, values, strict=True):
            key, value = key_node and self.value(key_node), self.value(node)
            if key_node and v.is_known(key):
                yield key, materialized(self.b, value) if materialize else value
            elif not key_node and isinstance(value, dict):
                yield from value.items()
            else:
                raise UnsupportedError("a dict whose keys are known only at run time", "use a NumPy array")

    def lowers_attribute(self, owner: Value, name: str) -> bool:
        """Whether the tracer reads this attribute itself. Otherwise a callback does."""
        return members.is_lowered(self.inputs, self.frame, owner, name)

    def attribute(self, node: Code, name: str, owner: Value) -> Value:
        """The value of an attribute that is lowered. The getter of a property is traced."""
        owner, name = members.exposed(self.inputs, self.frame, owner, name)
        found = members.get_attribute(self.inputs, owner, name)
        if isinstance(found, members.Property):
            assert isinstance(node, ast.expr)
            return self.call(found, (), {}, CallSite(self.frame, node))
        if isinstance(owner, v.Foreign):
            stop_flags.note_read(self.b, found, type(owner.value) is ModuleType and is_library(owner.value))
        return self.with_view_identities(found, [owner])

    def with_view_identities(self, result: Value, operands: Sequence[Value], rebinds: bool = False) -> Value:
        """The result, in which each view of an operand is now an object of its own, if the user's code has made it."""
        if self.frame.is_user_code:
            mark_views(self.b, result, operands, rebinds)
        return result
