"""The base of the translation: what it knows of a function, and how it writes calls, operators and ufuncs.

Numba says which types each operator takes and gives.
"""

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.core.registry import cpu_target
from numba.np.numpy_support import ufunc_find_matching_loop
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.sigparse import parse_signature

from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.numba import operations, ufunc_loops
from sdfgjit.frontend.numba.forms import Type, Untranslatable, bare, dtype_name, element, form_of, is_array, is_integer
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.frontend.numba.inference import Typing
from sdfgjit.frontend.python.operators import OPERATORS, Operator
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import analyze
from sdfgjit.ir.operations import COMPARISONS

_DIVISIONS = ("divide", "floor_divide", "remainder")
_SHIFTS = ("left_shift", "right_shift")
# The ufuncs whose loops are NumPy's in Numba too: on all numbers, on real ones, and on floats.
_ON_ALL = set("add subtract multiply negative positive absolute conjugate square equal not_equal".split())
_ON_ALL |= set("isnan isinf isfinite logical_and logical_or logical_xor logical_not".split())
_ON_REAL = set("maximum minimum fmax fmin sign floor_divide remainder less less_equal greater greater_equal".split())
_ON_REAL |= set("bitwise_and bitwise_or bitwise_xor invert".split())
_ON_FLOATS = set("divide power sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan".split())
_ON_FLOATS |= set("arctan2 sinh cosh tanh arcsinh arccosh arctanh hypot floor ceil trunc rint fabs copysign".split())
_ON_FLOATS |= {"fmod", "deg2rad", "rad2deg", "radians", "degrees"}
_UFUNCS = dict.fromkeys("biu", _ON_ALL | _ON_REAL) | {"f": _ON_ALL | _ON_REAL | _ON_FLOATS, "c": _ON_ALL | {"exp"}}


class Term(NamedTuple):
    """A translated expression. A number has the value that its type gives it, but may be of any class."""

    code: ast.expr
    type: Type


class Kernel(NamedTuple):
    """The translation of what one loop of a ufunc calls, and which of its parameters are arrays."""

    function: FunctionType
    result: Type
    takes_array: tuple[bool, ...]


def cores_of(ufunc: Any) -> ufunc_loops.Cores:
    """The core axes of each operand of a `DUFunc`, which has none, or of a `GUFunc`."""
    if isinstance(ufunc, DUFunc):
        return ((),) * int(ufunc.nargs)
    inputs, outputs = parse_signature(ufunc.gufunc_builder.signature)
    return tuple(map(tuple, (*inputs, *outputs)))


def signature_of(function: Any, arguments: Sequence[Type], keywords: Mapping[str, Type] | None = None) -> Any:
    """The signature that Numba picks for a call."""
    context = cpu_target.typing_context
    given = [each.type if isinstance(each, types.Optional) else each for each in arguments]
    found = context.resolve_function_type(context.resolve_value_type(function), tuple(given), dict(keywords or {}))
    if found is None:
        raise Untranslatable(f"{function} of {arguments}")
    return found


@dataclass(frozen=True)
class Context:
    """What the translation of one function depends on."""

    definition: ast.FunctionDef
    scope: Scope
    typing: Typing
    declared: Mapping[str, Type]  # Numba's `locals`.
    raises: bool  # Whether dividing a number by zero does.
    is_exact: bool  # Whether it has no `fastmath`.
    is_parallel: bool
    regroups_prange: bool
    # Gives the translation and the result's type for a callee and its arguments' types, or None for a library's.
    helper: Callable[[Any, Sequence[Type], Mapping[str, Type]], tuple[FunctionType, Type] | None]
    # Gives the kernel of a `DUFunc` or a `GUFunc` for the types of a loop's elements.
    kernel: Callable[[Any, Sequence[Type]], Kernel]


class Writer(ABC):
    """Writes operations on numbers, or on each element of arrays. `scope` gets the globals that the code needs."""

    def __init__(self, context: Context) -> None:
        self.context, self.raises = context, context.raises
        self.scope: Scope = {}
        self.applier = operations.apply_exactly if context.is_exact else operations.apply
        self._locals = analyze(context.definition).local

    @abstractmethod
    def term(self, node: ast.expr) -> Term:
        """The translation of an expression, which has the type that Numba gives it."""

    def type_of(self, node: ast.AST) -> Type:
        """The type that Numba gives an expression."""
        if isinstance(node, ast.Constant):
            return types.maybe_literal(node.value) or typeof(node.value)
        if isinstance(node, ast.Slice):
            return types.slice3_type
        if node not in self.context.typing.types:
            raise Untranslatable("an expression without a type")
        return self.context.typing.types[node]

    def is_pruned(self, node: ast.AST) -> bool:
        """Whether Numba has dropped the code, because a test before it is decided by constants or types."""
        has_operands = any(isinstance(part, ast.Name) for part in ast.walk(node))
        return has_operands and not any(part in self.context.typing.types for part in ast.walk(node))

    def static(self, node: ast.expr) -> Any:
        """The frozen value of a global or of a module's attribute, or else `MISSING`."""
        if isinstance(node, ast.Name) and node.id not in self._locals:
            return self.context.scope.get(node.id, getattr(builtins, node.id, MISSING))
        if isinstance(node, ast.Attribute) and isinstance(module := self.static(node.value), ModuleType):
            return getattr(module, node.attr, MISSING)
        return MISSING

    def name(self, value: Any) -> ast.expr:
        """An expression for a value that never changes."""
        if value is None or type(value) in (bool, int, float, complex, str):
            return ast.Constant(value)
        stem = "." + getattr(value, "__name__", "constant")
        while self.scope.setdefault(stem, value) is not value:
            stem += "'"
        return trees.load(stem)

    def call(self, function: Any, *arguments: Any) -> ast.Call:
        """A call of a function. An argument is a term, an expression or a constant."""

        def code(each: Any) -> ast.expr:
            if isinstance(each, (Term, ast.expr)):
                return each.code if isinstance(each, Term) else each
            return ast.Tuple(list(map(code, each)), ast.Load()) if type(each) is tuple else self.name(each)

        return trees.call(self.name(function), *map(code, arguments))

    def held(self, term: Term, kind: Type) -> Term:
        """The value as a variable of this type holds it, which is in the same class on every path."""
        form = form_of(kind)
        return Term(self.call(operations.convert, term, form) if form else term.code, kind)

    def coerced(self, term: Term, kind: Type) -> Term:
        """The value as one of this type."""
        return Term(term.code, kind) if form_of(term.type) == form_of(kind) else self.held(term, kind)

    def cast(self, term: Term, kind: Type) -> Term:
        """A number or an array's elements as NumPy's of this type's dtype."""
        return Term(self.call(operations.cast, term, dtype_name(kind)), _like([term], element(kind)))

    def apply(self, name: str, computed: Type, operands: Sequence[Term], result: Type) -> Term:
        """A ufunc's loop for the type `computed`, which gives elements of the type `result`."""
        return Term(self.call(self.applier, name, dtype_name(computed), *operands), _like(operands, result))

    def operate(self, op: Operator, operands: Sequence[Term], raises: bool) -> Term:
        """An operator as Numba has it for numbers. With `raises`, dividing by zero raises."""
        name, signature = op.ufunc.__name__, signature_of(op.python, [element(each.type) for each in operands])
        if name == "power":
            return self.power(signature, operands[0], operands[1], raises)
        operands = [self._elements_as(*pair) for pair in zip(operands, signature.args, strict=True)]
        computed = result = bare(signature.return_type)
        if name in COMPARISONS or (name in ("negative", "invert") and is_integer(signature.args[0])):
            computed = bare(signature.args[0])
            if dtype_name(computed) != dtype_name(signature.args[-1]):
                raise Untranslatable("a comparison of signed with unsigned integers")
        if name in _SHIFTS:  # The processor looks only at the low bits of the count.
            mask = Term(ast.Constant(result.bitwidth - 1), types.int64)
            operands[1] = self.apply("bitwise_and", result, [operands[1], mask], result)
        if name in _DIVISIONS and (raises or isinstance(result, types.Complex)):
            if is_array(operands[1].type):
                raise Untranslatable("dividing by a complex array")
            operands[1] = Term(self.call(operations.nonzero, operands[1]), operands[1].type)
        given = result if name in COMPARISONS else computed
        return self._elements_as(self.apply(name, computed, operands, given), result)

    def power(self, signature: Any, base: Term, exponent: Term, raises: bool) -> Term:
        """`base ** exponent` with this signature."""
        result, dtype = bare(signature.return_type), dtype_name(signature.return_type)
        constant = exponent.type.literal_value if isinstance(exponent.type, types.IntegerLiteral) else 0
        if isinstance(result, types.Float) and not is_integer(signature.args[1]):
            return self.apply("power", result, [base, exponent], result)
        if isinstance(result, types.Complex) and constant != 2:
            raise Untranslatable("a complex power")
        if 1 < abs(constant) <= operations.LARGEST_MULTIPLIED_EXPONENT and (constant > 0 or not is_integer(result)):
            code = self.call(operations.constant_power, self.applier, dtype, base, abs(constant))
            product = Term(code, _like([base], result))
            one = Term(ast.Constant(1), result)
            return product if constant > 0 else self.operate(OPERATORS[ast.Div], [one, product], raises)
        if is_array(base.type) or is_array(exponent.type):
            raise Untranslatable("an array to an integer power that is not a constant")
        base = self.coerced(base, result)
        if is_integer(result):
            return Term(self.call(operations.integer_power, dtype, base, exponent, raises), result)
        return Term(self.call(operations.float_power, self.applier, dtype, base, exponent, raises), result)

    def ufunc(self, function: np.ufunc, operands: Sequence[Term]) -> Term:
        """A ufunc as Numba has it."""
        if isinstance(function, DUFunc):
            return self._vectorized(function, operands)
        result = signature_of(function, [element(each.type) for each in operands]).return_type
        computed, given = loop_of(function, [each.type for each in operands], result)
        return self._elements_as(self.apply(function.__name__, computed, operands, given), result)

    def _vectorized(self, function: Any, operands: Sequence[Term]) -> Term:
        """A call of a `DUFunc`."""
        elements = tuple(bare(element(each.type)) for each in operands)
        signature_of(function, elements)  # This adds the loop, if the function takes new ones.
        kernel = self.context.kernel(function, function.find_ewise_function(elements)[0].args)
        if not is_array(result := _like(operands, kernel.result)):
            return Term(self.call(kernel.function, *operands), result)
        return Term(self.call(ufunc_loops.map_elements, kernel.function, dtype_name(result), *operands), result)

    def gufunc(self, function: Any, operands: Sequence[Term]) -> Term:
        """A call of a `GUFunc`. Numba's code has to give it the outputs, and converts no array."""
        kernel = self.context.kernel(function, [bare(element(each.type)) for each in operands])
        given = [each if is_array(each.type) else self.cast(each, each.type) for each in operands]
        form = cores_of(function), kernel.takes_array, function.nin
        return Term(self.call(ufunc_loops.map_cores, kernel.function, *form, *given), types.none)

    def _elements_as(self, term: Term, kind: Type) -> Term:
        """The term with elements of this type's dtype."""
        return term if dtype_name(term.type) == dtype_name(kind) else self.cast(term, kind)


def loop_of(function: np.ufunc, operands: Sequence[Type], out: Type) -> tuple[Type, Type]:
    """The types that the loop which Numba picks takes and gives."""
    loop = ufunc_find_matching_loop(function, tuple(bare(element(each)) for each in (*operands, out)))
    if loop is None or len(set(loop.inputs)) > 1:
        raise Untranslatable(f"{function.__name__} of {operands}")
    name, dtype = function.__name__, np.dtype(dtype_name(loop.inputs[0]))
    if name not in _UFUNCS[dtype.kind] or getattr(np, name) is not function:
        raise Untranslatable(f"{name} of {dtype}")
    return loop.inputs[0], loop.outputs[0]


def _like(operands: Sequence[Term], kind: Type) -> Type:
    """The type itself, or an array of it if an operand is an array."""
    ranks = [bare(each.type).ndim for each in operands if is_array(each.type)]
    return types.Array(bare(kind), max(ranks), "A") if ranks else kind
