"""The translation of a function, statement by statement."""

import ast
from collections.abc import Iterator
from itertools import count

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target

from sdfgjit.frontend.numba import operations
from sdfgjit.frontend.numba.expressions import Expressions
from sdfgjit.frontend.numba.forms import (
    Type,
    Untranslatable,
    bare,
    dtype_name,
    form_of,
    is_array,
    is_integer,
    is_list,
    is_number,
    is_record,
)
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.frontend.numba.writer import Context, Term, loop_of
from sdfgjit.frontend.python.operators import OPERATORS
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import analyze
from sdfgjit.markers import prange


def translate(context: Context) -> tuple[ast.FunctionDef, Scope]:
    """Plain Python that gives Numba's values, and its globals."""
    writer = _Statements(context)
    return writer.function(context.definition), writer.scope


class _Statements(Expressions):
    """Translates each kind of statement."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._temporaries = (f".value{number}" for number in count())

    def function(self, node: ast.FunctionDef) -> ast.FunctionDef:
        """The translated function.

        It first converts its parameters, and clears the numbers that may stay unassigned.
        """
        parameters = {each.arg: self.type_of(each) for each in node.args.posonlyargs + node.args.args}
        entry = [step for name, kind in parameters.items() for step in self._rebind(name, kind)]
        made = trees.located(trees.changed(node, body=[*entry, *self._block(node.body)]), node)
        # In Numba, a number that no path has assigned is zero.
        probe = ast.While(ast.Constant(False), made.body, [])
        liveness = analyze(trees.changed(made, body=[probe]))
        unset = sorted((liveness.carried[probe] & liveness.local) - parameters.keys())
        numbers = [name for name in unset if self.read_as[name] and is_number(self.read_as[name][0])]
        zeros = [self._bind(name, Term(ast.Constant(0), types.int64), self.read_as[name][0]) for name in numbers]
        return trees.located(trees.changed(made, body=[*zeros, *made.body]), node)

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        return [trees.located(step, statement) for statement in block for step in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if not isinstance(node, ast.Raise) and self.is_pruned(node):
            return [ast.Raise(self.call(AssertionError, "code that Numba has pruned was reached"), None)]
        match node:
            case ast.Assign(targets=[target]):
                return self._assign(target, self.term(node.value))
            case ast.Assign():
                first, value = self._temporary(self.term(node.value))
                return [first, *(step for target in node.targets for step in self._assign(target, value))]
            case ast.AugAssign():
                return self._augment(node)
            case ast.For():
                return [self._loop(node)]
            case ast.If() | ast.While():
                blocks = {"body": self._block(node.body), "orelse": self._block(node.orelse)}
                return [trees.changed(node, test=self.test(node.test), **blocks)]
            case ast.Return(value=ast.expr() as value):
                return [ast.Return(self.held(self.term(value), self.context.typing.result).code)]
            case ast.Expr():
                return [ast.Expr(self.term(node.value).code)]
            case ast.Assert(msg=None | ast.Constant()):
                return [trees.changed(node, test=self.test(node.test))]
            case ast.Raise(exc=ast.expr() as error, cause=None):
                return [ast.Raise(self._exception(error), None)]
            case ast.Return() | ast.Pass() | ast.Break() | ast.Continue():
                return [node]
        raise Untranslatable(f"this {type(node).__name__} statement")

    def _exception(self, node: ast.expr) -> ast.expr:
        """The exception of a `raise`, which must be made of constants."""
        call = node if isinstance(node, ast.Call) else trees.call(node)
        given = call.func, *call.args
        parts = [each.value if isinstance(each, ast.Constant) else self.static(each) for each in given]
        if call.keywords or not all(isinstance(each, (type, str, int, float)) for each in parts):
            raise Untranslatable("an exception that is made at run time")
        return self.call(*parts)

    def _temporary(self, term: Term) -> tuple[ast.stmt, Term]:
        """The assignment of a term to a new variable, and that variable."""
        name = next(self._temporaries)
        return trees.store(name, term.code), Term(trees.load(name), term.type)

    def _bind(self, name: str, value: Term, kind: Type) -> ast.stmt:
        """An assignment to a variable that thereby has this type."""
        value = self.held(value, kind)
        # If every use converts the number to one wider type, it is converted at once, and a loop carries only that.
        uses = {bare(each) for each in self.read_as[name]}
        if is_number(kind) and len(uses) == 1 and cpu_target.typing_context.unify_types(bare(kind), *uses) in uses:
            value = self.coerced(value, *uses)
        return trees.store(name, value.code)

    def _rebind(self, name: str, kind: Type) -> list[ast.stmt]:
        """The statements that convert a variable to its type, if that takes any."""
        return [self._bind(name, Term(trees.load(name), kind), kind)] if form_of(kind) else []

    def _assign(self, target: ast.expr, value: Term) -> list[ast.stmt]:
        """The statements that assign a value to a variable, an item or a tuple of targets."""
        match target:
            case ast.Name():
                return [self._bind(target.id, value, self.type_of(target))]
            case ast.Subscript() if is_number(value.type) or is_array(value.type):
                owner = self.term(target.value)
                item = ast.Subscript(owner.code, self.key(owner.type, target.slice), ast.Store())
                stored = bare(owner.type).typeof(ast.literal_eval(item.slice)) if is_record(owner.type) else owner.type
                return [ast.Assign([item], self.cast(value, stored).code)]
            case ast.Attribute() if is_record(self.type_of(target.value)):
                return self._assign(ast.Subscript(target.value, ast.Constant(target.attr), ast.Store()), value)
            case ast.Tuple() | ast.List():
                kinds = _members(value.type, len(target.elts))
                names = [next(self._temporaries) for _ in kinds]
                unpack = ast.Assign([ast.Tuple([ast.Name(x, ast.Store()) for x in names], ast.Store())], value.code)
                members = zip(target.elts, map(Term, map(trees.load, names), kinds), strict=True)
                return [unpack, *(step for pair in members for step in self._assign(*pair))]
        raise Untranslatable(f"assigning {value.type} to a {type(target).__name__}")

    def _augment(self, node: ast.AugAssign) -> list[ast.stmt]:
        """The statements for an augmented assignment, which on an array is in place."""
        target, kind, op = node.target, self.type_of(node), OPERATORS[type(node.op)]
        steps: list[ast.stmt] = []
        if isinstance(target, ast.Name):
            old, is_view = self.variable(target.id, kind), True
        elif isinstance(target, ast.Subscript):
            owner = self.term(target.value)
            parts = (self._evaluated_once(x, steps) for x in (owner.code, self.key(owner.type, target.slice)))
            old = Term(ast.Subscript(next(parts), next(parts), ast.Load()), kind)
            keys = target.slice.elts if isinstance(target.slice, ast.Tuple) else [target.slice]
            is_view = not any(is_array(self.context.typing.types.get(each, types.none)) for each in keys)
        else:
            raise Untranslatable(f"updating a {type(target).__name__}")
        value = self.term(node.value)
        if not is_array(kind):
            if not is_number(kind) or not is_number(value.type):
                raise Untranslatable(f"updating {kind} with {value.type}")
            new = self.operate(op, [old, value], self.raises)
            if isinstance(target, ast.Name):
                return self._assign(target, new)
        else:
            name, (computed, given) = op.ufunc.__name__, loop_of(op.ufunc, [kind, value.type], kind)
            if is_view and is_array(value.type) and not self.is_elementwise(node.value):
                return [*steps, self._update(name, computed, old, value)]
            new = self.apply(name, computed, [old, value], given)
        place = trees.rewritten(old.code)
        place = ast.Subscript(place, ast.Constant(...), ast.Store()) if isinstance(target, ast.Name) else place
        return [*steps, ast.Assign([trees.changed(place, ctx=ast.Store())], self.cast(new, kind).code)]

    def _update(self, name: str, computed: Type, target: Term, value: Term) -> ast.stmt:
        """The in-place operator between two arrays that may overlap."""
        operands = [target.code, value.code]
        kinds = bare(target.type), bare(value.type)
        if all(each.layout == "F" and each.ndim == kinds[0].ndim for each in kinds):  # Numba follows their order.
            operands = [ast.Attribute(each, "T", ast.Load()) for each in operands]
        dtypes = dtype_name(computed), dtype_name(target.type)
        return ast.Expr(self.call(operations.update, self.applier, name, dtypes, *operands))

    def _evaluated_once(self, code: ast.expr, steps: list[ast.stmt]) -> ast.expr:
        """An expression that can be repeated, after the steps that are added for it."""
        match code:
            case ast.Name() | ast.Constant():
                return code
            case ast.Tuple():
                return trees.changed(code, elts=[self._evaluated_once(each, steps) for each in code.elts])
            case ast.Slice():
                bounds = {name: part and self._evaluated_once(part, steps) for name, part in ast.iter_fields(code)}
                return trees.changed(code, **bounds)
        step, term = self._temporary(Term(code, None))
        steps.append(step)
        return term.code

    def _loop(self, node: ast.For) -> ast.stmt:
        function = self.static(node.iter.func) if isinstance(node.iter, ast.Call) else None
        is_prange = function is numba.prange
        names = list(_bound_names(node.target))
        # A counter is left as it is, so that it stays an index.
        is_counter = is_prange or function is range
        converted = [] if is_counter and names[0].id not in self.context.declared else names
        entry = [step for each in converted for step in self._rebind(each.id, self.type_of(each))]
        iterable, outer = self._iterable(node.iter), self.raises
        self.raises &= not (is_prange and self.context.is_parallel)  # Numba's threads do not check.
        body = self._block(node.body)
        self.raises = outer
        return trees.changed(node, iter=iterable, body=[*entry, *body], orelse=self._block(node.orelse))

    def _iterable(self, node: ast.expr) -> ast.expr:
        """The translation of what a `for` loop runs over."""
        function = self.static(node.func) if isinstance(node, ast.Call) and not node.keywords else None
        arguments = getattr(node, "args", [])
        if function is range or function is numba.prange:
            regroups = not self.context.is_exact or (function is not range and self.context.regroups_prange)
            terms = map(self.term, arguments)
            bounds = [each if is_integer(each.type) else self.held(each, types.int64) for each in terms]
            return trees.located(self.call(prange if regroups else range, *bounds), node)
        if function is zip:
            return trees.located(self.call(zip, *map(self._iterable, arguments)), node)
        if function is enumerate:
            start = [self.held(self.term(each), types.int64) for each in arguments[1:]]
            return trees.located(self.call(enumerate, self._iterable(arguments[0]), *start), node)
        if function is np.ndindex:
            return trees.located(self.call(np.ndindex, *map(self.term, arguments)), node)
        term = self.term(node)
        if not (is_array(term.type) or is_list(term.type) or isinstance(term.type, types.BaseTuple)):
            raise Untranslatable(f"a loop over {term.type}")
        return term.code


def _bound_names(target: ast.expr) -> Iterator[ast.Name]:
    if isinstance(target, ast.Name):
        yield target
    elif isinstance(target, (ast.Tuple, ast.List)):
        for member in target.elts:
            yield from _bound_names(member)
    else:
        raise Untranslatable("a loop that assigns to anything but variables")


def _members(kind: Type, length: int) -> list[Type]:
    """The types that unpacking a value gives."""
    if is_array(kind):
        return [bare(kind).iterator_type.yield_type] * length
    if not isinstance(bare(kind), types.BaseTuple):
        raise Untranslatable(f"unpacking {kind}")
    return list(bare(kind))
