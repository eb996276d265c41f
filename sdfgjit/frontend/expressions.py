"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import members, operators
from sdfgjit.frontend import values as v
from sdfgjit.frontend.branching import conditional, distribute, is_numeric, settled
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.fingerprint import MISSING
from sdfgjit.frontend.frames import Closure, Frame
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.iteration import DictView, items_of, iterator, one_by_one, unpacked, unrolled
from sdfgjit.frontend.liveness import own_nodes
from sdfgjit.frontend.merge import choice, usable
from sdfgjit.frontend.scalars import to_flag, truth
from sdfgjit.frontend.source import Definition, suspending_function
from sdfgjit.frontend.values import UNBOUND, ArrayValue, Choice, Value
from sdfgjit.ir.expr import Expr, all_of, negation
from sdfgjit.ir.index import Index

Call = Callable[[Value, Sequence[Value], dict[str, Value]], Value]
# These exhaust a generator at once, so it may as well be a list.
_EXHAUSTING = (list, max, min, sum, tuple)


class Evaluator:
    def __init__(self, b: Builder, inputs: Inputs, frame: Frame, call: Call) -> None:
        self.b, self.inputs, self.frame, self.call = b, inputs, frame, call
        self.statement_region: object = None

    def value(self, node: ast.expr) -> Value:
        b = self.b
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.lookup(node.id)
            case ast.BinOp():
                left = self.value(node.left)
                return operators.operate(b, operators.OPERATORS[type(node.op)], left, self.value(node.right))
            case ast.UnaryOp(op=ast.Not()):
                return v.number(bool, negation(self.condition(node.operand)))
            case ast.UnaryOp():
                return operators.operate(b, operators.OPERATORS[type(node.op)], self.value(node.operand))
            case ast.BoolOp():
                return self._short_circuit(isinstance(node.op, ast.And), [partial(self.value, x) for x in node.values])
            case ast.Compare():
                return self._comparisons(self.value(node.left), node.ops, node.comparators)
            case ast.IfExp():
                arms = (partial(self.value, arm) for arm in (node.body, node.orelse))
                return conditional(b, self.condition(node.test), *arms)
            case ast.Attribute():
                return distribute(b, partial(self.attribute, node.attr), self.value(node.value))
            case ast.Subscript():
                return self.item(self.value(node.value), self.value(node.slice))
            case ast.Slice():
                return slice(*(part and settled(b, self.value(part)) for part in (node.lower, node.upper, node.step)))
            case ast.Tuple():
                return tuple(self._spread(node.elts))
            case ast.List():
                return b.new_list(settled(b, tuple(self._spread(node.elts))))
            case ast.Dict():
                return b.new_dict(self._pairs(node.keys, node.values))
            case ast.Call():
                return self._call(node)
            case ast.NamedExpr():
                if b.region != self.statement_region or node.target.id not in self.frame.liveness.local:
                    raise UnsupportedError("`:=` in a part of an expression that may not run", "assign beforehand")
                self.assign(node.target, self.value(node.value))
                return self.lookup(node.target.id)
            case ast.Lambda():
                return self.closure(node)
            case ast.ListComp():
                return b.new_list(self._comprehension(node))
            case ast.DictComp():
                scopes = self._scopes(node.generators)
                return b.new_dict(pair for inner in scopes for pair in inner._pairs([node.key], [node.value]))
            case ast.GeneratorExp():
                return self._generator(node)
        raise UnsupportedError(f"an expression of the kind {type(node).__name__}", v.MOVE_IT_OUT)

    def condition(self, node: ast.expr) -> Expr:
        """The truth of an expression, whose operands then need no common type."""
        if isinstance(node, ast.BoolOp):
            parts = [partial(self._truth_value, operand) for operand in node.values]
            return truth(self.b, self._short_circuit(isinstance(node.op, ast.And), parts))
        return truth(self.b, self.value(node))

    def item(self, owner: Value, key: Value) -> Value:
        if isinstance(owner, tuple):
            return distribute(self.b, partial(members.get_item, self.b, owner), key)
        return distribute(self.b, partial(members.get_item, self.b), owner, key)

    def closure(self, node: Definition) -> Closure:
        body = node.body if isinstance(node.body, list) else [node.body]
        if any(isinstance(part, (ast.Yield, ast.YieldFrom)) for statement in body for part in own_nodes(statement)):
            raise suspending_function(getattr(node, "name", "a lambda"))
        positional = [parameter.arg for parameter in node.args.posonlyargs + node.args.args]
        defaults = list(zip(positional[len(positional) - len(node.args.defaults) :], node.args.defaults, strict=True))
        keyword_only = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        defaults += [(parameter.arg, default) for parameter, default in keyword_only if default]
        values = {name: settled(self.b, self.value(default)) for name, default in defaults}
        self.b.names.fresh("closure")
        return Closure(node, self.frame, values, self.b.names.mark())

    # Names

    def lookup(self, name: str) -> Value:
        frame: Frame | None = self.frame
        while frame:
            if name in frame.variables or name in frame.liveness.local:
                return self._bound(name, frame)
            frame = frame.parent
        function = self.frame.function
        if name in (cells := function.value.__code__.co_freevars):
            found = self.inputs.member(function, f":{name}", partial(_cell_contents, cells.index(name)))
        else:
            found = self.inputs.global_name(function.value, name)
        if found is MISSING:
            self.b.fail(NameError, f"name {name!r} is not defined")
        return found

    def _bound(self, name: str, frame: Frame) -> Value:
        value = usable(frame.variables.get(name, UNBOUND), f"`{name}`")
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        error = UnboundLocalError if frame is self.frame else NameError
        if value is UNBOUND:
            self.b.fail(error, message)
        if isinstance(value, Choice) and any(member is UNBOUND for _, member in value.alternatives):
            position = [member is UNBOUND for _, member in value.alternatives].index(True)
            earlier = [negation(condition) for condition, _ in value.alternatives[:position]]
            self.b.check(negation(all_of(*earlier, value.alternatives[position][0])), error, message)
            return choice([option for option in value.alternatives if option[1] is not UNBOUND])
        return value

    def assign(self, target: ast.expr, value: Value) -> None:
        b = self.b
        match target:
            case ast.Name():
                self.bind(target.id, settled(b, value, target.id))
            case ast.Subscript():
                self.store(self.value(target.value), self.value(target.slice), value)
            case ast.Attribute():
                members.set_attribute(b, self.value(target.value), target.attr, value)
            case ast.Tuple() | ast.List():
                for each, member in zip(target.elts, self._unpack(target.elts, value), strict=True):
                    self.assign(each.value if isinstance(each, ast.Starred) else each, member)

    def bind(self, name: str, value: Value) -> None:
        if name in self.frame.liveness.outer:
            raise UnsupportedError(f"assigning to the global or nonlocal `{name}`", "return the value instead")
        self.frame.variables[name] = value

    def store(self, owner: Value, key: Value, value: Value) -> None:
        if isinstance(value, Choice) and isinstance(owner, (ArrayValue, Choice)) and not is_numeric(value):
            distribute(self.b, partial(members.set_item, self.b), owner, key, value)
        else:
            distribute(self.b, partial(members.set_item, self.b, value=value), owner, key)

    def _unpack(self, targets: Sequence[ast.expr], value: Value) -> Sequence[Value]:
        b, count = self.b, len(targets)
        star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is None:
            if not (isinstance(value, tuple) and len(value) == count):
                value = distribute(b, lambda whole: tuple(unpacked(b, whole, count)), value)
            parts: tuple[Value, ...] = settled(b, tuple(value))
            return parts
        parts = settled(b, tuple(unrolled(b, value)))
        if len(parts) < count - 1:
            b.fail(ValueError, f"not enough values to unpack (expected at least {count - 1}, got {len(parts)})")
        end = star + len(parts) - count + 1
        return [*parts[:star], b.new_list(parts[star:end]), *parts[end:]]

    # Compound expressions

    def attribute(self, name: str, owner: Value) -> Value:
        found = members.get_attribute(self.b, self.inputs, owner, name)
        return self.call(found, (), {}) if isinstance(found, members.Property) else found

    def _call(self, node: ast.Call) -> Value:
        function = self.value(node.func)
        match node.args:
            case [ast.GeneratorExp() as first, *rest] if not _is_simple(first) and any(
                function is f for f in _EXHAUSTING
            ):
                arguments = [iterator(self.b, self._comprehension(first)), *self._spread(rest)]
            case _:
                arguments = self._spread(node.args)
        names = [keyword.arg and ast.Constant(keyword.arg) for keyword in node.keywords]
        pairs = list(self._pairs(names, [keyword.value for keyword in node.keywords], settle=False))
        if len(keywords := dict(pairs)) < len(pairs):
            self.b.fail(TypeError, "got multiple values for a keyword argument")
        return self.call(function, arguments, keywords)

    def _truth_value(self, node: ast.expr) -> Value:
        return v.number(bool, self.condition(node))

    def _short_circuit(self, is_and: bool, parts: Sequence[Callable[[], Value]]) -> Value:
        if len(parts) == 1:
            return parts[0]()
        first = parts[0]()
        is_true = truth(self.b, first)
        # On the path that returns it, a bool is known.
        final = (not is_and) if v.kind_of(first) is bool else first
        return conditional(
            self.b,
            is_true if is_and else negation(is_true),
            lambda: self._short_circuit(is_and, parts[1:]),
            lambda: final,
        )

    def _comparisons(self, left: Value, ops: Sequence[ast.cmpop], operands: Sequence[ast.expr]) -> Value:
        b, op, operand = self.b, ops[0], operands[0]
        is_membership = isinstance(op, (ast.In, ast.NotIn))
        right = (
            tuple(self._spread(operand.elts)) if is_membership and isinstance(operand, ast.Set) else self.value(operand)
        )
        right = settled(b, right) if ops[1:] else right
        if isinstance(op, (ast.Is, ast.IsNot)):
            if isinstance(left, tuple) and right is None:
                result = False
            else:
                result = distribute(b, partial(operators.is_same, b), left, right)
        elif is_membership:
            right = tuple(right) if isinstance(right, DictView) else right
            result = distribute(b, lambda *pair: v.number(bool, operators.contains(b, *pair)), left, right)
        else:
            result = operators.operate(b, operators.OPERATORS[type(op)], left, right)
        if isinstance(op, (ast.IsNot, ast.NotIn)):
            result = v.number(bool, negation(truth(b, result)))
        if not ops[1:]:
            return result
        return self._short_circuit(True, [lambda: result, lambda: self._comparisons(right, ops[1:], operands[1:])])

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            values += unrolled(self.b, self.value(node.value)) if isinstance(node, ast.Starred) else [self.value(node)]
        return values

    def _pairs(
        self, keys: Sequence[Any], values: Sequence[ast.expr], settle: bool = True
    ) -> Iterator[tuple[Any, Value]]:
        for key_node, node in zip(keys, values, strict=True):
            key, value = key_node and self.value(key_node), self.value(node)
            if not v.is_known(key) or not (key_node or isinstance(value, dict)):
                raise UnsupportedError("a dict whose keys are known only at run time", "use a NumPy array")
            yield from [(key, settled(self.b, value) if settle else value)] if key_node else value.items()

    # Comprehensions

    def _nested(self) -> Evaluator:
        return Evaluator(self.b, self.inputs, Frame(_NO_LOCALS, self.frame.function, self.frame), self.call)

    def _scopes(self, clauses: Sequence[ast.comprehension], inner: Evaluator | None = None) -> Iterator[Evaluator]:
        """The scope of a comprehension, once with each value of its variables."""
        first, *rest = clauses
        inner = inner or self._nested()
        for member in one_by_one(self.b, self.value(first.iter)):
            inner.assign(first.target, member)
            if all(to_flag(self.b, inner.value(test), "a comprehension's condition") for test in first.ifs):
                yield from inner._scopes(rest, inner) if rest else [inner]

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> list[Value]:
        return [settled(self.b, inner.value(node.elt)) for inner in self._scopes(node.generators)]

    def _generator(self, node: ast.GeneratorExp) -> Value:
        """Each element is evaluated when it is asked for, so a long generator becomes a loop."""
        if not _is_simple(node):
            raise UnsupportedError("a generator with a condition or several loops", "write it as a list, or as a loop")
        (clause,), inner = node.generators, self._nested()
        items = items_of(self.b, self.value(clause.iter))

        def item(position: Index) -> Value:
            inner.assign(clause.target, items.item(position))
            return settled(self.b, inner.value(node.elt))

        return v.Items(items.length, item, items.unroll, False, self.b.region)


def _is_simple(generator: ast.GeneratorExp) -> bool:
    return len(generator.generators) == 1 and not generator.generators[0].ifs


_NO_LOCALS = ast.Lambda(ast.arguments([], [], None, [], [], None, []), ast.Constant(None))


def _cell_contents(position: int, function: Any) -> Any:
    try:
        return function.__closure__[position].cell_contents
    except ValueError:
        return MISSING
