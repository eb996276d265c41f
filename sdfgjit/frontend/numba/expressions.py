"""The translation of expressions."""

import ast
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numba import types
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.numba import library, operations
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
from sdfgjit.frontend.numba.writer import Context, Term, Writer
from sdfgjit.frontend.python.operators import OPERATORS
from sdfgjit.frontend.syntax import trees

_ARRAY_ATTRIBUTES = {"T", "dtype", "imag", "itemsize", "nbytes", "ndim", "real", "shape", "size"}


class Expressions(Writer):
    """Translates each kind of expression."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # For each variable, the types that it is read with, and the forms that it ever has.
        self.read_as: defaultdict[str, list[Type]] = defaultdict(list)
        self._forms: defaultdict[str, set[object]] = defaultdict(set)
        for node, kind in context.typing.types.items():
            named = node.target if isinstance(node, ast.AugAssign) else node
            name = getattr(named, "id", getattr(named, "arg", ""))
            if name in self._locals:
                self._forms[name].add(form_of(kind))
                if isinstance(node, ast.AugAssign) or isinstance(getattr(node, "ctx", None), ast.Load):
                    self.read_as[name].append(kind)

    def term(self, node: ast.expr) -> Term:
        if isinstance(self.static(node), type) and not isinstance(self.type_of(node), types.NumberClass):
            raise Untranslatable("a class as a value")
        kind = self.type_of(node)
        if isinstance(kind, (types.NumberClass, types.DType)):
            return Term(self.name(np.dtype(dtype_name(kind.dtype))), kind)
        made = self.coerced(self._term(node, kind), kind)
        return Term(trees.located(made.code, node), kind)

    def variable(self, name: str, kind: Type) -> Term:
        """A variable's value. Where paths meet, Numba converts it to a type that suits them all."""
        term = Term(trees.load(name), kind)
        return self.held(term, kind) if len(self._forms[name]) > 1 else term

    def test(self, node: ast.expr) -> ast.expr:
        """The translation of an expression of which only the truth counts."""
        if isinstance(node, ast.BoolOp):
            tests = [self.test(each) for each in node.values if not self.is_pruned(each)]
            return trees.changed(node, values=tests) if tests[1:] else tests[0]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return trees.changed(node, operand=self.test(node.operand))
        return self.term(node).code

    def key(self, owner: Type, node: ast.expr) -> ast.expr:
        """The translation of what a subscript has in its brackets."""
        if is_record(owner) and isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node
        parts = node.elts if isinstance(node, ast.Tuple) else [node]
        if is_array(owner):
            kinds = [types.slice3_type if _is_ellipsis(part) else bare(self.type_of(part)) for part in parts]
            _require_plain_key(list(kinds[0]) if isinstance(kinds[0], types.BaseTuple) and not kinds[1:] else kinds)
        elif not isinstance(bare(owner), types.BaseTuple):
            raise Untranslatable(f"an item of {owner}")
        codes = [part if _is_ellipsis(part) else self._index(part) for part in parts]
        return trees.changed(node, elts=codes) if isinstance(node, ast.Tuple) else codes[0]

    def _index(self, node: ast.expr) -> ast.expr:
        """The translation of one member of a subscript."""
        term = self.term(node)
        # The sum of two unsigned integers is a uint64, which would be checked for its size at every use.
        return (self.held(term, types.int64) if term.type == types.uint64 else term).code

    def is_elementwise(self, node: ast.expr) -> bool:
        """Whether the node applies an operator or a ufunc to arrays."""
        if isinstance(node, ast.Call):
            is_operation = self._applies_ufunc(node)
        else:
            is_operation = isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare))
        is_product = isinstance(getattr(node, "op", None), ast.MatMult)
        return is_operation and not is_product and is_array(self.type_of(node))

    def _applies_ufunc(self, node: ast.Call) -> bool:
        """Whether the call gives a ufunc its inputs, and nothing else."""
        function = self.static(node.func)
        return isinstance(function, (np.ufunc, DUFunc)) and len(node.args) == function.nin and not node.keywords

    def _term(self, node: ast.expr, kind: Type) -> Term:
        """The translation of an expression, before it is converted to the type `kind`."""
        if (value := self.static(node)) is not MISSING:
            return Term(self.name(value), kind)
        if self.is_elementwise(node):
            return self._array_expression(node, bare(kind))
        match node:
            case ast.Constant():
                return Term(node, kind)
            case ast.Name():
                return self.variable(node.id, kind)
            case ast.Slice():
                bounds = {name: part and self.term(part).code for name, part in ast.iter_fields(node)}
                return Term(trees.changed(node, **bounds), kind)
            case ast.Tuple():
                members = [self.coerced(self.term(x), each).code for x, each in zip(node.elts, bare(kind), strict=True)]
                return Term(trees.changed(node, elts=members), kind)
            case ast.Subscript() if is_list(self.type_of(node.value)) and is_integer(self.type_of(node.slice)):
                return Term(trees.changed(node, value=self.term(node.value).code, slice=self._index(node.slice)), kind)
            case ast.Subscript():
                owner = self.term(node.value)
                return Term(trees.changed(node, value=owner.code, slice=self.key(owner.type, node.slice)), kind)
            case ast.Attribute():
                return Term(self._attribute(node), kind)
            case ast.IfExp():
                # A pruned arm is never taken, so any value will do for it.
                arms = node.body, node.orelse
                body, orelse = (ast.Constant(None) if self.is_pruned(x) else self._arm(x, kind) for x in arms)
                return Term(ast.IfExp(self.test(node.test), body, orelse), kind)
            case ast.BoolOp():
                return Term(trees.changed(node, values=[self._arm(each, kind) for each in node.values]), kind)
            case ast.UnaryOp(op=ast.Not()):
                return Term(self.test(node), kind)
            case ast.Compare(left=ast.Name(), ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
                value = self.static(node.left)
                return Term(node if value is MISSING else trees.changed(node, left=self.name(value)), kind)
            case ast.BinOp(op=ast.MatMult()):
                return Term(trees.changed(node, left=self.term(node.left).code, right=self.term(node.right).code), kind)
            case ast.Call():
                return self._call(node, kind)
        return self._operation(node, self.term, self.raises)

    def _arm(self, node: ast.expr, kind: Type) -> ast.expr:
        """One of the values that a conditional expression may have, held as their common type."""
        return self.held(self.term(node), kind).code

    def _operation(self, node: ast.expr, operand: Callable[[ast.expr], Term], raises: bool) -> Term:
        """An operator or a ufunc, whose operands are translated by `operand`."""
        op: ast.AST
        match node:
            case ast.Call():
                return self.ufunc(self.static(node.func), list(map(operand, node.args)))
            case ast.BinOp():
                op, operands = node.op, [operand(node.left), operand(node.right)]
            case ast.UnaryOp():
                op, operands = node.op, [operand(node.operand)]
            case ast.Compare():
                op, operands = node.ops[0], [operand(node.left), operand(node.comparators[0])]
                if all(_is_text_or_shape(each.type) for each in operands) and isinstance(op, (ast.Eq, ast.NotEq)):
                    return Term(ast.Compare(operands[0].code, [op], [operands[1].code]), types.boolean)
            case _:
                raise Untranslatable(f"a {type(node).__name__} expression")
        if type(op) not in OPERATORS or not all(is_number(each.type) or is_array(each.type) for each in operands):
            raise Untranslatable(f"this {type(op).__name__} operator")
        return self.operate(OPERATORS[type(op)], operands, raises)

    def _array_expression(self, root: ast.expr, kind: Type) -> Term:
        """Nested operations on arrays, which Numba fuses.

        Elements follow its rules for numbers until they are stored.
        """
        if any(isinstance(part, (ast.IfExp, ast.BoolOp)) for part in ast.walk(root)):
            raise Untranslatable("a branch within an array expression, where Numba stops fusing")
        layouts = set()

        def operand(node: ast.expr) -> Term:
            if self.is_elementwise(node):
                return self._operation(node, operand, raises=False)
            term = self.term(node)
            layouts.add(getattr(bare(term.type), "layout", "C"))
            return term

        code = self.cast(operand(root), kind).code
        is_reordered = kind.ndim > 1 and kind.layout == "C" and layouts != {"C"}
        return Term(self.call(operations.in_c_order, code) if is_reordered else code, kind)

    def _attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.value, ast.Call) and (limits := self.static(node.value.func)) in (np.iinfo, np.finfo):
            dtype = self.type_of(node.value.args[0])
            return self.name(getattr(limits(dtype_name(getattr(dtype, "dtype", dtype))), node.attr))
        owner = self.term(node.value)
        if is_record(owner.type) and node.attr in bare(owner.type).fields:
            return ast.Subscript(owner.code, ast.Constant(node.attr), ast.Load())
        names = getattr(bare(owner.type), "fields", {"real", "imag"} if is_number(owner.type) else ())
        if node.attr not in (_ARRAY_ATTRIBUTES if is_array(owner.type) else names):
            raise Untranslatable(f"the attribute {node.attr} of {owner.type}")
        return trees.changed(node, value=owner.code)

    def _call(self, node: ast.Call, kind: Type) -> Term:
        """A call of a ufunc, of a library's function, or of a helper that can be translated too."""
        function = self.static(node.func)
        if self._applies_ufunc(node):
            return self._operation(node, self.term, self.raises)
        if isinstance(function, GUFunc) and not node.keywords:
            return self.gufunc(function, list(map(self.term, node.args)))
        if (found := library.translate(self, node, function, kind)) is not None:
            return found
        arguments = list(map(self.term, node.args))
        keywords = {str(each.arg): self.term(each.value) for each in node.keywords}
        named_types = {name: each.type for name, each in keywords.items()}
        helper = self.context.helper(function, [each.type for each in arguments], named_types)
        if helper is None or helper[1] != types.unliteral(kind):
            raise Untranslatable(f"a call to {ast.unparse(node.func)}")
        call = self.call(helper[0], *arguments)
        call.keywords = [ast.keyword(name, each.code) for name, each in keywords.items()]
        return Term(call, kind)


def _is_text_or_shape(kind: Type) -> bool:
    kind = types.unliteral(kind)
    return bool(kind == types.unicode_type or (isinstance(kind, types.UniTuple) and kind.dtype == types.int64))


def _is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is Ellipsis


def _require_plain_key(kinds: Sequence[Type]) -> None:
    """Refuse several index arrays, or one beside an integer. Numba may order those axes otherwise than NumPy."""
    others = [each for each in kinds if not isinstance(each, (types.SliceType, types.NoneType))]
    is_one_array = len(others) == 1 and is_array(others[0]) and (len(kinds) == 1 or bare(others[0]).ndim == 1)
    if not is_one_array and not all(map(is_integer, others)):
        raise Untranslatable(f"indexing by {kinds}")
