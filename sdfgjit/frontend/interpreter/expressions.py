"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.effects import has_fixed_text, has_no_hooks
from sdfgjit.frontend.callbacks.fragments import read_at_once
from sdfgjit.frontend.callbacks.python import Python
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional, distribute, materialized
from sdfgjit.frontend.core.frames import CallSite, Closure, Frame
from sdfgjit.frontend.core.registry import Depth, Entry, Role, entry_of
from sdfgjit.frontend.core.retracing import NeedsConstant, Retrace, Treatment, avoidable
from sdfgjit.frontend.core.scalars import has_truth, truth
from sdfgjit.frontend.core.values import Value, alternatives
from sdfgjit.frontend.core.view_identities import mark_views
from sdfgjit.frontend.interpreter import comprehensions, stop_flags
from sdfgjit.frontend.interpreter.assignment import assign
from sdfgjit.frontend.interpreter.variables import Variables
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.python import members, operators
from sdfgjit.frontend.python.iteration import DictView, unrolled
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import suspends
from sdfgjit.frontend.syntax.source import Definition, suspending_function
from sdfgjit.ir.expr import Expr, negation

if TYPE_CHECKING:
    from sdfgjit.frontend.interpreter.calls import Caller

# These use a generator up before they look at a member, so it may as well be a list.
_LISTING = (list, sorted, tuple)
# These take each member as it comes.
_FOLDING = (all, any, max, min, sum)
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("a"): ascii, ord("r"): repr, ord("s"): str, -1: lambda x: x}


class Evaluator:
    def __init__(self, call: Caller, frame: Frame) -> None:
        self.b, self.inputs, self.emitter, self.call, self.frame = call.b, call.inputs, call.emitter, call, frame
        self.python = Python(self)
        self.variables = Variables(self)
        self.statement_region: object = None

    def within(self, frame: Frame) -> Evaluator:
        return Evaluator(self.call, frame)

    def value(self, node: ast.expr) -> Value:
        operands, mark = self.frame.operands, self.b.names.mark()
        count = len(operands)
        try:
            value = self.lowered(node, partial(self._evaluate, node))
        finally:
            while len(operands) > count:
                operands.popitem()
        operands[node] = value = self.identified(node, value, mark)
        self.frame.began = self.b.now()
        if isinstance(value, (list, dict)) and getattr(value, "source", None):
            stop_flags.note_read(self.b, value)
        return value

    def operand(self, node: ast.expr) -> Value:
        """The value of a part of what is being evaluated, which it may have already."""
        return self.frame.operands[node] if node in self.frame.operands else self.value(node)

    def lowered(self, node: ast.expr | ast.stmt, lower: Callable[[], Value]) -> Value:
        """Lower the node. If that fails, the next attempt leaves the node to Python."""
        if isinstance(node, (ast.Constant, trees.Given)):
            return lower()
        frame, outer = self.frame, self.frame.node
        retrace_hint = Treatment.CALLBACK, frame.site(node)
        frame.node, frame.began = node, self.b.now()
        try:
            if self.b.has_hint(Treatment.WHOLE, frame.site(node)):
                return self.python.run_whole(node)
            return self.python.run(node) if retrace_hint in self.b.retrace_hints else lower()
        except UnsupportedError as error:
            raise avoidable(error, [retrace_hint] * self.call.may_call_back(frame)) from None
        finally:
            frame.node, frame.began = outer, None
            self.b.changes.forbidden.pop(frame, None)

    def identified(self, node: ast.expr | ast.stmt, value: Value, mark: int) -> Value:
        """A container, iterator or function that was made since `mark` goes by the node that made it."""
        if getattr(value, "retrace_hint", True) is None and isinstance(
            value, (list, dict, v.Items, v.Partial, Closure)
        ):
            if getattr(value, "created_at", mark + 1) > mark and self.call.may_call_back(self.frame):
                value.retrace_hint = Treatment.OBJECT, self.frame.site(node)  # type: ignore[union-attr]
                if value.retrace_hint in self.b.retrace_hints:  # type: ignore[union-attr]
                    return self.python.as_object(node, value)
                if isinstance(value, (v.Partial, Closure)) and self.b.has_hint(Treatment.SHARED, self.frame.site(node)):
                    value.shared = self.python.as_object(node, value)
        return value

    def _evaluate(self, node: ast.expr) -> Value:
        b = self.b
        match node:
            case ast.Constant():
                return node.value
            case trees.Given():
                return node.given
            case ast.Name():
                return self.variables.lookup(node)
            case ast.BinOp():
                return self._operate(node, node.op, self.value(node.left), self.value(node.right))
            case ast.UnaryOp(op=ast.Not()):
                return v.number(bool, negation(self.condition(node.operand)))
            case ast.UnaryOp():
                return self._operate(node, node.op, self.value(node.operand))
            case ast.BoolOp():
                parts = [partial(self.value, operand) for operand in node.values]
                return self._short_circuit(node, isinstance(node.op, ast.And), parts)
            case ast.Compare():
                return self._comparisons(node, self.value(node.left), 0)
            case ast.IfExp():
                arms = (partial(self.value, arm) for arm in (node.body, node.orelse))
                return conditional(b, self.condition(node.test), *arms)
            case ast.Attribute():
                owner = self.operand(node.value)
                if not self.lowers_attribute(owner, node.attr):
                    return self.python.run(node)
                return distribute(b, partial(self.attribute, node, node.attr), owner)
            case ast.Subscript():
                owner = self.value(node.value)
                item = self._item(node, owner, self.value(node.slice))
                if isinstance(owner, (list, dict)) and getattr(owner, "source", None):
                    stop_flags.note_read(b, item)
                return self._marked(item, [owner])
            case ast.Slice():
                return slice(
                    *(part and materialized(b, self.value(part)) for part in (node.lower, node.upper, node.step))
                )
            case ast.Tuple():
                return tuple(self._spread(node.elts))
            case ast.List():
                return b.new_list(materialized(b, tuple(self._spread(node.elts))))
            case ast.Dict():
                return b.new_dict(self.pairs(node.keys, node.values))
            case ast.Call():
                return self._call(node)
            case ast.NamedExpr():
                if b.region != self.statement_region or node.target.id not in self.frame.liveness.local:
                    raise UnsupportedError("`:=` in a part of an expression that may not run", "assign beforehand")
                assign(self, node.target, value := materialized(b, self.value(node.value), node.target.id))
                return value
            case ast.Lambda():
                return self.closure(node)
            case ast.ListComp() | ast.DictComp() | ast.SetComp():
                return comprehensions.comprehension(self, node)
            case ast.GeneratorExp():
                return comprehensions.generator(self, node)
            case ast.JoinedStr() if (text := self._known_text(node)) is not None:
                return text
        return self.python.run(node)

    def condition(self, node: ast.expr) -> Expr:
        """The truth of an expression, whose operands then need no common type."""
        if isinstance(node, ast.BoolOp):
            parts = [partial(self._truth_value, operand) for operand in node.values]
            return truth(self.b, self._short_circuit(node, isinstance(node.op, ast.And), parts))
        seen, value = len(self.b.objects.outside_reads), self.value(node)
        condition = truth(self.b, value if has_truth(value) else self.python.truth(node, value))
        stop_flags.note_test(self.b, self.frame, node, condition, seen)
        return condition

    def closure(self, node: Definition) -> Closure:
        if suspends(node) and (retrace_hint := (Treatment.OBJECT, self.frame.site(node))) not in self.b.retrace_hints:
            raise avoidable(suspending_function(getattr(node, "name", "a lambda")), [retrace_hint])
        positional = [parameter.arg for parameter in node.args.posonlyargs + node.args.args]
        defaults = list(zip(positional[len(positional) - len(node.args.defaults) :], node.args.defaults, strict=True))
        keyword_only = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        defaults += [(parameter.arg, default) for parameter, default in keyword_only if default]
        values = {name: materialized(self.b, self.value(default)) for name, default in defaults}
        return Closure(node, self.frame, values, self.b.timestamp())

    def pairs(
        self, keys: Sequence[Any], values: Sequence[ast.expr], materialize: bool = True
    ) -> Iterator[tuple[Any, Value]]:
        for key_node, node in zip(keys, values, strict=True):
            key, value = key_node and self.value(key_node), self.value(node)
            if not v.is_known(key) or not (key_node or isinstance(value, dict)):
                raise UnsupportedError("a dict whose keys are known only at run time", "use a NumPy array")
            yield from [(key, materialized(self.b, value) if materialize else value)] if key_node else value.items()

    def _truth(self, node: ast.expr, value: Value) -> Expr:
        """The truth of an operand of `and`, `or` or a chain of comparisons, whose value may also be wanted."""
        if not has_truth(value) and not has_no_hooks(value, Depth.TOP):
            raise UnsupportedError(f"the truth of {v.describe(value)}", "compare it with None instead")
        return truth(self.b, value if has_truth(value) else self.python.truth(node, value))

    def _truth_value(self, node: ast.expr) -> Value:
        return v.number(bool, self.condition(node))

    def _operate(self, node: ast.expr, op: ast.AST, *operands: Value) -> Value:
        is_formatting = isinstance(operands[0], str) and isinstance(op, ast.Mod) and not has_fixed_text(operands)
        is_joining = isinstance(op, (ast.Add, ast.Mult)) and not any(isinstance(x, v.ArrayValue) for x in operands)
        if is_formatting or any(map(v.is_opaque if is_joining else v.holds_opaque, operands)):
            if not (isinstance(node, ast.Compare) and node.ops[1:]):
                return self.python.run(node)
            raise UnsupportedError("a chain of comparisons between Python objects", "split the chain")
        return operators.operate(self.b, operators.OPERATORS[type(op)], *operands)

    def lowers_attribute(self, owner: Value, name: str) -> bool:
        """Whether the tracer reads this attribute itself. Otherwise a callback does."""
        return all(members.is_lowered(self.b, *self._exposed(each, name)) for _, each in alternatives(owner))

    def attribute(self, node: ast.expr | ast.stmt, name: str, owner: Value) -> Value:
        owner, name = self._exposed(owner, name)
        found = members.get_attribute(self.inputs, owner, name)
        if isinstance(found, members.Property):
            assert isinstance(node, ast.expr)
            return self.call(found, (), {}, CallSite(self.frame, node))
        if isinstance(owner, v.Foreign):
            stop_flags.note_read(self.b, found, type(owner.value) is ModuleType and is_library(owner.value))
        return self._marked(found, [owner])

    def _exposed(self, owner: Value, name: str) -> tuple[Value, str]:
        return members.exposed(self.inputs, owner, name) if self.frame.is_user_code else (owner, name)

    def _marked(self, result: Value, operands: Sequence[Value], rebinds: bool = False) -> Value:
        if self.frame.is_user_code:
            mark_views(self.b, result, operands, rebinds)
        return result

    def _item(self, node: ast.Subscript, owner: Value, key: Value) -> Value:
        if v.is_opaque(owner) or v.holds_opaque(key):
            return self.python.run(node)
        if isinstance(owner, (tuple, list)):
            retrace_hint = Treatment.SELECT, self.frame.site(node)
            get = members.select_item if retrace_hint in self.b.retrace_hints else members.get_item
            try:
                return distribute(self.b, partial(get, self.b, owner), key)
            except NeedsConstant as error:
                raise avoidable(error, [retrace_hint]) from None
        return distribute(self.b, partial(members.get_item, self.b), owner, key)

    def _known_text(self, node: ast.JoinedStr) -> str | None:
        pieces: list[str] = []
        for part in node.values:
            if not isinstance(part, ast.FormattedValue):
                pieces.append(ast.literal_eval(part))
                continue
            value, spec = v.plain(self.value(part.value)), part.format_spec
            if not (type(value) is str or (v.is_number(value) and has_fixed_text(value))):
                return None
            if (form := self._known_text(spec) if isinstance(spec, ast.JoinedStr) else "") is None:
                return None
            with self.b.running_python():
                pieces.append(format(_CONVERSIONS[part.conversion](value), form))
        return "".join(pieces)

    def _call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Attribute):
            if not self.lowers_attribute(self.value(node.func.value), node.func.attr):
                return self.python.run(node)
        function = self.value(node.func)
        match node.args:
            case [ast.GeneratorExp() as first, *rest] if not node.keywords and len(rest) <= (function is sum):
                is_folded = any(function is each for each in _FOLDING)
                if is_folded and (rest or comprehensions.prefers_loop(self, first, function)):
                    return comprehensions.as_loop(self, first, node, function)
                if is_folded or any(function is each for each in _LISTING):
                    mark, listed = self.b.names.mark(), comprehensions.comprehension(self, first, is_folded)
                    self.frame.operands[first] = self.identified(first, listed, mark)
                    self.frame.began = self.b.now()
        special = entry_of(function)
        if special.role is Role.SPECIAL and special.lowering and not node.keywords:
            return special.lowering(self, node, self._spread(node.args))
        if not self.call.is_lowered(function):
            return self.python.run(node, is_separate=self.call.is_separate(function))
        start, arguments = self.b.now(), self._spread(node.args)
        names = [keyword.arg and ast.Constant(keyword.arg) for keyword in node.keywords]
        pairs = list(self.pairs(names, [keyword.value for keyword in node.keywords], materialize=False))
        if len(keywords := dict(pairs)) < len(pairs):
            self.b.fail(TypeError, "got multiple values for a keyword argument")
        if not self.call.takes(function, arguments, keywords):
            if read_at_once(node) & self.frame.operands.keys() and self.b.changes.has_any_since(start):
                raise Retrace((Treatment.WHOLE, self.frame.site(node)))  # Python would spread them again, too late.
            return self.python.run(node)
        result = self.call(function, arguments, keywords, CallSite(self.frame, node))
        owner, lowered = (function.owner, function.function) if isinstance(function, v.Method) else (None, function)
        if isinstance(lowered, (Closure, v.Foreign, v.Partial, v.Choice)):  # Its own code has marked them.
            return result
        entry = lowered if isinstance(lowered, Entry) else entry_of(lowered)
        return self._marked(result, [owner, *arguments], entry.rebinds)

    def _short_circuit(self, node: ast.expr, is_and: bool, parts: Sequence[Callable[[], Value]]) -> Value:
        if len(parts) == 1:
            return parts[0]()
        first = parts[0]()
        is_true = self._truth(node, first)
        # On the path that returns it, a bool is known.
        final = (not is_and) if v.kind_of(first) is bool else first
        return conditional(
            self.b,
            is_true if is_and else negation(is_true),
            lambda: self._short_circuit(node, is_and, parts[1:]),
            lambda: final,
        )

    def _comparisons(self, node: ast.Compare, left: Value, position: int) -> Value:
        b, op, operand = self.b, node.ops[position], node.comparators[position]
        is_membership, is_last = isinstance(op, (ast.In, ast.NotIn)), position == len(node.ops) - 1
        if is_membership and isinstance(operand, ast.Set):
            right = self.frame.operands[operand] = tuple(self._spread(operand.elts))
        else:
            right = self.value(operand) if is_last else materialized(b, self.value(operand))
        if isinstance(op, (ast.Is, ast.IsNot)):
            if isinstance(left, tuple) and right is None:
                result = False
            else:
                result = distribute(b, partial(operators.is_same, b), left, right)
        elif is_membership:
            if len(node.ops) == 1 and (v.is_opaque(left) or v.is_opaque(right)):
                return self.python.run(node)
            right = tuple(right) if isinstance(right, DictView) else right
            result = distribute(b, lambda *pair: v.number(bool, operators.contains(b, *pair)), left, right)
        else:
            result = self._operate(node, op, left, right)
        if isinstance(op, (ast.IsNot, ast.NotIn)):
            result = v.number(bool, negation(truth(b, result)))
        if is_last:
            return result
        return self._short_circuit(node, True, [lambda: result, lambda: self._comparisons(node, right, position + 1)])

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            values += (
                unrolled(self.b, self.value(node.value)) if isinstance(node, ast.Starred) else [self.operand(node)]
            )
        return values
