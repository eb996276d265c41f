"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import members, operators
from sdfgjit.frontend import values as v
from sdfgjit.frontend.branching import conditional, distribute, settled
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.fingerprint import MISSING
from sdfgjit.frontend.frames import Closure, Frame
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.iteration import items_of, iterator, unpacked, unrolled
from sdfgjit.frontend.merge import choice
from sdfgjit.frontend.scalars import to_flag, truth
from sdfgjit.frontend.source import Definition
from sdfgjit.frontend.values import UNBOUND, Choice, Value
from sdfgjit.ir.expr import Expr, all_of, negation
from sdfgjit.ir.index import Index

Call = Callable[[Value, Sequence[Value], dict[str, Value]], Value]


class Evaluator:
    def __init__(self, b: Builder, inputs: Inputs, frame: Frame, call: Call) -> None:
        self.b, self.inputs, self.frame, self.call = b, inputs, frame, call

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
                return conditional(
                    b, self.condition(node.test), partial(self.value, node.body), partial(self.value, node.orelse)
                )
            case ast.Attribute():
                return distribute(b, partial(self._attribute, node.attr), self.value(node.value))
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
                function, arguments = self.value(node.func), self._spread(node.args)
                names = [keyword.arg and ast.Constant(keyword.arg) for keyword in node.keywords]
                return self.call(function, arguments, dict(self._pairs(names, [k.value for k in node.keywords], False)))
            case ast.Lambda():
                return self.closure(node)
            case ast.ListComp():
                return b.new_list(self._comprehension(node.elt, node.generators))
            case ast.GeneratorExp():
                return self._generator(node)
        raise UnsupportedError(f"an expression of the kind {type(node).__name__}", v.MOVE_IT_OUT)

    def condition(self, node: ast.expr) -> Expr:
        """The truth of an expression, whose operands then need no common type."""
        if isinstance(node, ast.BoolOp):
            parts = [lambda x=x: v.number(bool, self.condition(x)) for x in node.values]
            return truth(self.b, self._short_circuit(isinstance(node.op, ast.And), parts))
        return truth(self.b, self.value(node))

    def item(self, owner: Value, key: Value) -> Value:
        if isinstance(owner, tuple):
            return distribute(self.b, partial(members.get_item, self.b, owner), key)
        return distribute(self.b, partial(members.get_item, self.b), owner, key)

    def closure(self, node: Definition) -> Closure:
        positional = [parameter.arg for parameter in node.args.posonlyargs + node.args.args]
        defaults = list(zip(positional[len(positional) - len(node.args.defaults) :], node.args.defaults, strict=True))
        defaults += [
            (p.arg, default) for p, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True) if default
        ]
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
            scope, builtins = function.value.__globals__, function.value.__builtins__
            path = f"{scope.get('__name__')}@{id(scope)}:{name}"
            found = self.inputs.watch(path, lambda _: scope[name] if name in scope else builtins.get(name, MISSING))
        if found is MISSING:
            self.b.fail(NameError, f"name {name!r} is not defined")
        return found

    def _bound(self, name: str, frame: Frame) -> Value:
        value = frame.variables.get(name, UNBOUND)
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        if value is UNBOUND:
            self.b.fail(UnboundLocalError, message)
        if isinstance(value, v.Unmergeable):
            raise UnsupportedError(f"using `{name}`: {value.description}", "use NumPy arrays, or tuples of them")
        if isinstance(value, Choice) and any(member is UNBOUND for _, member in value.alternatives):
            position = [member is UNBOUND for _, member in value.alternatives].index(True)
            earlier = [negation(condition) for condition, _ in value.alternatives[:position]]
            self.b.check(negation(all_of(*earlier, value.alternatives[position][0])), UnboundLocalError, message)
            return choice([option for option in value.alternatives if option[1] is not UNBOUND])
        return value

    def assign(self, target: ast.expr, value: Value) -> None:
        b = self.b
        match target:
            case ast.Name():
                self.frame.variables[target.id] = settled(b, value, target.id)
            case ast.Subscript():
                self.store(self.value(target.value), self.value(target.slice), value)
            case ast.Attribute():
                members.set_attribute(b, self.value(target.value), target.attr, value)
            case ast.Tuple() | ast.List() if not any(isinstance(each, ast.Starred) for each in target.elts):
                if not (isinstance(value, tuple) and len(value) == len(target.elts)):
                    value = distribute(b, lambda whole: tuple(unpacked(b, whole, len(target.elts))), value)
                for each, member in zip(target.elts, settled(b, tuple(value)), strict=True):
                    self.assign(each, member)
            case _:
                raise UnsupportedError("a starred assignment", "index or slice the value instead")

    def store(self, owner: Value, key: Value, value: Value) -> None:
        if isinstance(value, Choice) and not all(v.is_number(member) for _, member in value.alternatives):
            distribute(self.b, partial(members.set_item, self.b), owner, key, value)
        else:
            distribute(self.b, lambda *place: members.set_item(self.b, *place, value), owner, key)

    # Compound expressions

    def _attribute(self, name: str, owner: Value) -> Value:
        found = members.get_attribute(self.b, self.inputs, owner, name)
        return self.call(found, (), {}) if isinstance(found, members.Property) else found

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
        b, op, right = self.b, ops[0], self.value(operands[0])
        right = settled(b, right) if ops[1:] else right
        if isinstance(op, (ast.Is, ast.IsNot)):
            if isinstance(left, tuple) and right is None:
                result = False
            else:
                result = distribute(b, partial(operators.is_same, b), left, right)
        elif isinstance(op, (ast.In, ast.NotIn)):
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

    def _comprehension(self, element: ast.expr, generators: Sequence[ast.comprehension]) -> list[Value]:
        first, *rest = generators
        inner = Evaluator(self.b, self.inputs, Frame(_NO_LOCALS, self.frame.function, self.frame), self.call)
        results = []
        for member in unrolled(self.b, self.value(first.iter)):
            inner.assign(first.target, member)
            if all(to_flag(self.b, inner.value(test), "a comprehension's condition") for test in first.ifs):
                results += inner._comprehension(element, rest) if rest else [settled(self.b, inner.value(element))]
        return results

    def _generator(self, node: ast.GeneratorExp) -> Value:
        """Each element is evaluated when it is asked for, so a long generator becomes a loop."""
        first, *rest = node.generators
        if rest or first.ifs:
            return iterator(self.b, self._comprehension(node.elt, node.generators))
        items = items_of(self.b, self.value(first.iter))

        def item(position: Index) -> Value:
            inner = Evaluator(self.b, self.inputs, Frame(_NO_LOCALS, self.frame.function, self.frame), self.call)
            inner.assign(first.target, items.item(position))
            return settled(self.b, inner.value(node.elt))

        return v.Items(items.length, item, items.unroll, False, self.b.region)


_NO_LOCALS = ast.Lambda(ast.arguments([], [], None, [], [], None, []), ast.Constant(None))


def _cell_contents(position: int, function: Any) -> Any:
    try:
        return function.__closure__[position].cell_contents
    except ValueError:
        return MISSING
