"""The lowering of each kind of expression."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks import callees
from sdfgjit.frontend.callbacks.effects import has_fixed_text
from sdfgjit.frontend.callbacks.fragments import read_at_once
from sdfgjit.frontend.core import natives
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional, distribute, materialized
from sdfgjit.frontend.core.frames import CallSite
from sdfgjit.frontend.core.registry import Entry, Role, entry_of
from sdfgjit.frontend.core.retracing import NeedsConstant, Retrace, Treatment, avoidable
from sdfgjit.frontend.core.scalars import truth
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.instances.instance import Instance
from sdfgjit.frontend.interpreter import (
    comprehensions,
    higher_order,  # noqa: F401  (It registers lowerings.)
    list_operands,
    objects,
    stop_flags,
)
from sdfgjit.frontend.interpreter.assignment import assign
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.python import members, operators
from sdfgjit.frontend.python.iteration import DictView, unrolled
from sdfgjit.frontend.syntax import trees
from sdfgjit.ir.expr import Expr, negation

# These use a generator up before they look at a member, so it may as well be a list.
_LISTING = (list, tuple)
# These take each member as it comes.
_FOLDING = (all, any, max, min, sum)
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("a"): ascii, ord("r"): repr, ord("s"): str, -1: lambda x: x}


class ExpressionEvaluator(Evaluator):
    """The evaluator for all the expressions that the tracer knows. Python runs any other."""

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
                return self.short_circuit(node, isinstance(node.op, ast.And), parts)
            case ast.Compare():
                return self._comparisons(node, self.value(node.left), 0)
            case ast.IfExp():
                arms = (partial(self.value, arm) for arm in (node.body, node.orelse))
                return conditional(b, self.condition(node.test), *arms)
            case ast.Attribute():
                owner = self.operand(node.value)
                if node.attr == "__class__" and (kind := objects.class_of(self, owner)) is not NotImplemented:
                    return kind
                if not self.lowers_attribute(owner, node.attr):
                    return self.python.run(node)
                return distribute(b, partial(self.attribute, node, node.attr), owner)
            case ast.Subscript():
                owner = self.value(node.value)
                item = self._item(node, owner, self.value(node.slice))
                if v.is_from_outside(owner):
                    stop_flags.note_read(b, item)
                return self.with_view_identities(item, [owner])
            case ast.Slice():
                bounds = node.lower, node.upper, node.step
                return slice(*(part and materialized(b, self.value(part)) for part in bounds))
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
                value = materialized(b, self.value(node.value), node.target.id)
                assign(self, node.target, value)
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
        if isinstance(node, ast.BoolOp):
            return super().condition(node)
        seen = len(self.b.objects.outside_reads)
        condition = self.python.truth(node, objects.for_truth(self, node, self.value(node)))
        stop_flags.note_test(self.b, self.frame, node, condition, seen)
        return condition

    def _operate(self, node: ast.expr, op: ast.AST, *operands: Value) -> Value:
        """The result of an operator, which is a callback if it formats text or meets a Python object."""
        if (result := objects.operate(self, node, op, *operands)) is not NotImplemented:
            return result
        if any(isinstance(each, v.ArrayValue) for each in operands):
            operands = list_operands.converted(self.emitter, operands)
        is_formatting = isinstance(operands[0], str) and isinstance(op, ast.Mod) and not has_fixed_text(operands)
        is_joining = isinstance(op, (ast.Add, ast.Mult)) and not any(isinstance(x, v.ArrayValue) for x in operands)
        if is_formatting or any(map(v.is_opaque if is_joining else v.holds_opaque, operands)):
            if not (isinstance(node, ast.Compare) and node.ops[1:]):
                return self.python.run(node)
            raise UnsupportedError("a chain of comparisons between Python objects", "split the chain")
        return operators.operate(self.b, operators.OPERATORS[type(op)], *operands)

    def _item(self, node: ast.Subscript, owner: Value, key: Value) -> Value:
        """The value of a subscript."""
        if (found := objects.item(self, node, owner, key)) is not NotImplemented:
            return found
        if isinstance(owner, v.ArrayValue):
            key = list_operands.converted(self.emitter, key)
        if v.is_opaque(owner) or v.holds_opaque(key):
            return self.python.run(node)
        if isinstance(owner, (tuple, list, str)):
            retrace_hint = Treatment.SELECT, self.frame.site(node)
            get = members.select_item if retrace_hint in self.b.retrace_hints else members.get_item
            try:
                return distribute(self.b, partial(get, self.b, owner), key)
            except NeedsConstant as error:
                raise avoidable(error, retrace_hint) from None
        return distribute(self.b, partial(members.get_item, self.b), owner, key)

    def _known_text(self, node: ast.JoinedStr) -> str | None:
        """The value of an f-string, if all its fields are known while tracing."""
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
        """The value of a call, which is traced if the function takes these arguments, and else a callback."""
        if isinstance(node.func, ast.Attribute) and node.func.attr != "__class__":
            if not self.lowers_attribute(self.value(node.func.value), node.func.attr):
                return self.python.run(node)
        function = self.value(node.func)
        if comprehensions.has_options(node, function):
            return comprehensions.extreme(self, node, function)
        match node.args:
            case [ast.GeneratorExp() as first] if function is sorted and comprehensions.has_plain_options(node):
                mark = self.b.names.mark()
                self.record(first, comprehensions.comprehension(self, first), mark)
            case [ast.GeneratorExp() as first, *rest] if not node.keywords and len(rest) <= (function is sum):
                is_folded = any(function is each for each in _FOLDING)
                if is_folded and (rest or comprehensions.prefers_loop(self, first, function)):
                    return comprehensions.as_loop(self, first, node, function)
                if is_folded or any(function is each for each in _LISTING):
                    mark = self.b.names.mark()
                    self.record(first, comprehensions.comprehension(self, first, is_folded), mark)
        if (result := objects.function_call(self, node, function)) is not NotImplemented:
            return result
        special = entry_of(function)
        if special.role is Role.SPECIAL and special.lowering and not node.keywords:
            return special.lowering(self, node, self._spread(node.args))
        if not callees.is_lowered(self.b, function):
            return self.python.run(node, is_separate=callees.is_separate(self.b, function))
        start, arguments = self.b.now(), self._spread(node.args)
        names = [keyword.arg and ast.Constant(keyword.arg) for keyword in node.keywords]
        pairs = list(self.pairs(names, [keyword.value for keyword in node.keywords], materialize=False))
        keywords = dict(pairs)
        if len(keywords) < len(pairs):
            self.b.fail(TypeError, "got multiple values for a keyword argument")
        if list_operands.is_from_numpy(function):
            arguments = list(list_operands.converted(self.emitter, tuple(arguments)))
        if not callees.takes(function, arguments, keywords):
            if (result := natives.lower(self.b, function, arguments, keywords)) is not NotImplemented:
                return result
            if read_at_once(node) & self.frame.operands.keys() and self.b.changes.has_any_since(start):
                raise Retrace((Treatment.WHOLE, self.frame.site(node)))  # Python would spread them again, too late.
            return self.python.run(node)
        result = self.call(function, arguments, keywords, CallSite(self.frame, node))
        owner, lowered = (function.owner, function.function) if isinstance(function, v.Method) else (None, function)
        if isinstance(lowered, (v.TracedFunction, v.Foreign, v.Choice, v.Opaque, Instance)):
            return result  # Its own code has marked its views.
        entry = lowered if isinstance(lowered, Entry) else entry_of(lowered)
        return self.with_view_identities(result, [owner, *arguments], entry.rebinds)

    def _comparisons(self, node: ast.Compare, left: Value, position: int) -> Value:
        """The value of a chain of comparisons, from the operator at this position on."""
        b, op, operand = self.b, node.ops[position], node.comparators[position]
        is_membership, is_last = isinstance(op, (ast.In, ast.NotIn)), position == len(node.ops) - 1
        right: Value
        if is_membership and isinstance(operand, ast.Set):
            right = self.frame.operands[operand] = tuple(self._spread(operand.elts))
        else:
            right = self.value(operand) if is_last else materialized(b, self.value(operand))
        if isinstance(op, (ast.Is, ast.IsNot)):
            if isinstance(left, tuple) and right is None:
                result: Value = False
            else:
                result = distribute(b, partial(objects.is_same, self), left, right)
        elif is_membership:
            if (result := objects.membership(self, node, left, right)) is not NotImplemented:
                return result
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
        return self.short_circuit(node, True, [lambda: result, lambda: self._comparisons(node, right, position + 1)])

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """The values of arguments or members, with the starred ones unrolled."""
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += unrolled(self.b, self.value(node.value))
            else:
                values.append(self.operand(node))
        return values
