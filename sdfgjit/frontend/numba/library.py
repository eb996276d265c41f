"""The translation of the calls of built-in, `math` and NumPy functions whose values in Numba we know.

Each rule refuses the forms in which Numba and NumPy might differ, by `_require`.
"""

import ast
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from sdfgjit.frontend.core.values import DTYPES
from sdfgjit.frontend.introspection.classes import MISSING, is_named_tuple
from sdfgjit.frontend.numba import operations
from sdfgjit.frontend.numba.forms import (
    Type,
    Untranslatable,
    bare,
    dtype_name,
    element,
    has_records,
    is_array,
    is_integer,
    is_number,
)
from sdfgjit.frontend.numba.writer import Term, Writer, signature_of
from sdfgjit.frontend.python.operators import OPERATORS
from sdfgjit.frontend.syntax import trees


@dataclass(frozen=True)
class _Call:
    """A call with its arguments by name, and the type of its result."""

    writer: Writer
    function: Any
    nodes: dict[str, ast.expr]
    result: Type

    def terms(self) -> list[Term]:
        """The translated arguments, without `dtype`: the type of the result has that."""
        return [self.writer.term(node) for name, node in self.nodes.items() if name != "dtype"]

    def array(self) -> Term:
        """The one argument, which must be an array."""
        (term,) = self.terms()
        _require(is_array(term.type))
        return term

    def numbers(self) -> list[Term]:
        """The arguments, which must all be numbers."""
        terms = self.terms()
        _require(all(is_number(each.type) for each in terms))
        return terms

    def made(self, *arguments: Any, **keywords: ast.expr) -> Term:
        """The function itself, called with these arguments."""
        call = self.writer.call(self.function, *arguments)
        call.keywords = [ast.keyword(name, code) for name, code in keywords.items()]
        return Term(call, self.result)

    @property
    def dtype(self) -> ast.expr:
        return ast.Constant(dtype_name(self.result))


_Rule = Callable[[_Call], Term]
# For each function, the parameters that it may be given, and its rule.
_RULES: dict[Any, tuple[list[str], _Rule]] = {}
# The array methods that are the function of that name, with the array as its first argument.
_METHODS = set("all any argmax argmin copy cumprod cumsum dot max mean min nonzero prod ravel sum".split())


def translate(writer: Writer, node: ast.Call, function: Any, result: Type) -> Term | None:
    """The translated call, or None if it is not a library's. `function` is `MISSING` for a method."""
    arguments = node.args
    rule: _Rule
    if function is MISSING and getattr(node.func, "attr", None) == "type" and is_number(result):  # a.dtype.type(x)
        function = np.dtype(dtype_name(result)).type
    elif function is MISSING and isinstance(node.func, ast.Attribute):
        _require(is_array(writer.type_of(node.func.value)))
        function = getattr(np if node.func.attr in _METHODS else np.ndarray, node.func.attr, None)
        arguments = [node.func.value, *arguments]
    elif isinstance(function, (types.Number, types.Boolean)):
        function = np.dtype(dtype_name(function)).type
    elif function is MISSING and isinstance(node.func, ast.Name):
        raise Untranslatable("a call of a variable")
    if isinstance(function, type) and is_named_tuple(function):
        parameters, rule = list(function._fields), _named_tuple  # type: ignore[attr-defined]
    elif isinstance(function, Hashable) and function in _RULES:
        parameters, rule = _RULES[function]
    else:
        return None
    parameters = [str(place) for place in range(len(arguments))] if parameters == ["*"] else parameters
    given = dict(zip(parameters, arguments, strict=False)) | {str(each.arg): each.value for each in node.keywords}
    _require(len(given) == len(arguments) + len(node.keywords) and given.keys() <= set(parameters))
    return rule(_Call(writer, function, {name: given[name] for name in parameters if name in given}, result))


def _require(condition: bool) -> None:
    if not condition:
        raise Untranslatable("this form of a library call")


def _rule(parameters: str, *functions: Any) -> Callable[[Any], Any]:
    """A decorator that registers the rule for functions with these parameters. "*" stands for any number of them."""

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(functions, (parameters.split(), rule)))
        return rule

    return register


def _named_tuple(call: _Call) -> Term:
    terms = call.terms()
    _require(len(terms) == len(call.result))
    return call.made(*map(call.writer.coerced, terms, call.result))


# Numbers


@_rule("x", int, float, bool, *(dtype.type for dtype in DTYPES))
def _conversion(call: _Call) -> Term:
    terms = call.numbers()
    _require(len(terms) == 1)
    return terms[0]  # Every result is converted to its type.


@_rule("real imag", complex)
def _complex(call: _Call) -> Term:
    terms = call.numbers()
    _require(len(terms) == 2 and not any(isinstance(bare(each.type), types.Complex) for each in terms))
    return Term(call.made(*terms).code, types.complex128)


@_rule("x", abs)
def _absolute(call: _Call) -> Term:
    (term,) = call.numbers()
    return call.writer.apply("absolute", term.type, [term], call.result)


@_rule("*", min, max)
def _extreme(call: _Call) -> Term:
    terms = call.numbers()
    _require(len(terms) > 1)
    return call.made(*(call.writer.held(each, call.result) for each in terms))


@_rule("x", round, math.floor, math.ceil, math.trunc)
def _rounded(call: _Call) -> Term:
    (term,) = call.numbers()
    if is_integer(term.type):
        return term
    return call.writer.apply("rint" if call.function is round else call.function.__name__, term.type, [term], term.type)


@_rule("x y", pow, math.pow)
def _power(call: _Call) -> Term:
    base, exponent = call.numbers()
    signature = signature_of(call.function, [base.type, exponent.type])
    return call.writer.power(signature, base, exponent, call.writer.raises)


@_rule("x y", divmod)
def _divmod(call: _Call) -> Term:
    _require(all(isinstance(each, (ast.Name, ast.Constant)) for each in call.nodes.values()))  # They are used twice.
    writer, kind = call.writer, call.result[0]
    operands = [writer.coerced(each, kind) for each in call.numbers()]
    parts = [writer.operate(OPERATORS[op], operands, writer.raises) for op in (ast.FloorDiv, ast.Mod)]
    return Term(ast.Tuple([writer.coerced(each, kind).code for each in parts], ast.Load()), call.result)


_MATH = {name: name for name in "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh fabs".split()}
_MATH |= {name: name for name in "hypot copysign isnan isinf isfinite radians degrees".split()}
_MATH |= {f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()}


@_rule("x y", *(getattr(math, name) for name in _MATH))
def _math(call: _Call) -> Term:
    """A function of `math` as its ufunc, since Numba's never raise."""
    terms, name = call.numbers(), _MATH[call.function.__name__]
    _require(len(terms) == getattr(np, name).nin)
    computed = types.float64 if call.result == types.boolean else call.result
    return call.writer.apply(name, computed, terms, call.result)


@_rule("x", math.erf, math.erfc)
def _error_function(call: _Call) -> Term:
    return Term(call.made(*call.numbers()).code, types.float64)


# Arrays


@_rule("a", len, np.ndarray.flatten, np.ascontiguousarray, np.asfortranarray, np.nonzero, np.flip)
@_rule("a", np.all, np.any, np.min, np.max, np.amin, np.amax, np.argmin, np.argmax)
@_rule("a b", np.dot, np.outer)
def _as_in_numpy(call: _Call) -> Term:
    """A function that Numba computes as NumPy does, on real arrays of one dtype."""
    terms = call.terms()
    _require(all(is_array(each.type) for each in terms) or call.function is len)
    if call.function is not len:
        _require(len({dtype_name(each.type) for each in terms}) == 1)
        _require(call.function is np.dot or not isinstance(element(terms[0].type), types.Complex))
    return _method(call, "flatten", terms) if call.function is np.ndarray.flatten else call.made(*terms)


def _method(call: _Call, name: str, terms: list[Term]) -> Term:
    """A call of a method of the first term."""
    owner, *arguments = (each.code for each in terms)
    return Term(trees.call(ast.Attribute(owner, name, ast.Load()), *arguments), call.result)


@_rule("*", np.reshape, np.transpose, np.ndarray.reshape, np.ndarray.transpose)
def _view(call: _Call) -> Term:
    terms = call.terms()
    _require(is_array(terms[0].type))
    return _method(call, call.function.__name__, terms)


@_rule("a", np.ravel)
def _ravel(call: _Call) -> Term:
    """`np.ravel`, which in Numba is a view only if the type says that the array is contiguous."""
    term = call.array()
    return _method(call, "ravel" if bare(term.type).layout == "C" else "flatten", [term])


@_rule("a", np.copy)
@_rule("a dtype", np.ndarray.astype)
def _copy(call: _Call) -> Term:
    return _new(call, np.array, call.writer.cast(call.array(), call.result))


def _new(call: _Call, function: Any, *arguments: Term) -> Term:
    """A call that makes an array in the dtype and layout of the result."""
    made = call.writer.call(function, *arguments)
    order = ast.Constant("F" if call.result.layout == "F" else "C")
    made.keywords = [ast.keyword("dtype", call.dtype), ast.keyword("order", order)]
    return Term(made, call.result)


@_rule("shape dtype", np.empty, np.zeros, np.ones)
@_rule("a dtype", np.empty_like, np.zeros_like, np.ones_like)
@_rule("shape fill_value dtype", np.full)
@_rule("a fill_value dtype", np.full_like)
def _filled(call: _Call) -> Term:
    first, *fill = call.terms()
    _require(is_array(first.type) == ("a" in call.nodes))
    if has_records(call.result) and call.function in (np.empty, np.zeros):
        return call.made(first, dtype=call.writer.name(as_dtype(call.result.dtype)))
    return _new(call, call.function, first, *(call.writer.cast(x, call.result) for x in fill))


@_rule("a value", np.ndarray.fill)
def _fill(call: _Call) -> Term:
    array, value = call.terms()
    return _method(call, "fill", [array, call.writer.cast(value, array.type)])


@_rule("m k", np.triu, np.tril, np.diag)
def _part_of_matrix(call: _Call) -> Term:
    terms = call.terms()
    _require(is_array(terms[0].type) and (call.function is np.diag or bare(terms[0].type).ndim == 2))
    return _new(call, np.array, call.made(*terms))  # NumPy's diagonal is a view.


@_rule("N M k dtype", np.eye)
@_rule("n dtype", np.identity)
@_rule("start stop step dtype", np.arange)
def _counted(call: _Call) -> Term:
    terms = call.numbers()
    _require(all(is_integer(each.type) for each in terms))  # Numba rounds the steps between floats otherwise.
    _require(not {"k", "step"} & call.nodes.keys() or len(terms) == 3)
    return call.made(*(call.writer.held(each, types.int64) for each in terms), dtype=call.dtype)


@_rule("start stop num", np.linspace)
def _linspace(call: _Call) -> Term:
    start, stop, *count = call.numbers()
    _require(dtype_name(call.result) == "float64")
    return call.made(*(call.writer.held(each, types.float64) for each in (start, stop)), *count)


@_rule("object dtype", np.array)
def _array(call: _Call) -> Term:
    writer = call.writer

    def members(node: ast.expr, kind: Type) -> ast.expr:
        if isinstance(node, (ast.List, ast.Tuple)):
            inner = getattr(writer.type_of(node), "dtype", None)
            _require(inner is not None)
            return trees.changed(node, elts=[members(each, inner) for each in node.elts])
        _require(is_number(kind))
        return writer.cast(writer.coerced(writer.term(node), kind), call.result).code

    return call.made(members(call.nodes["object"], types.none), dtype=call.dtype)


@_rule("a", np.asarray)
def _asarray(call: _Call) -> Term:
    return call.array()


@_rule("condition x y", np.where)
def _where(call: _Call) -> Term:
    condition, *options = call.terms()
    _require(len(options) == 2 and all(getattr(x.type, "layout", "C") != "F" for x in (condition, *options)))
    made = call.made(condition, *(call.writer.cast(each, call.result) for each in options))
    return Term(call.writer.call(operations.in_c_order, made), call.result)


@_rule("arrays axis", np.concatenate, np.stack)
@_rule("arrays", np.hstack, np.vstack)
def _joined(call: _Call) -> Term:
    terms = call.terms()
    _require(isinstance(terms[0].type, types.BaseTuple) and call.result.layout == "C")
    _require(all(is_array(each) and dtype_name(each) == dtype_name(call.result) for each in terms[0].type))
    return Term(call.writer.call(operations.in_c_order, call.made(*terms)), call.result)


@_rule("a axis dtype", np.sum)
@_rule("a", np.prod, np.mean, np.cumsum, np.cumprod)
def _accumulated(call: _Call) -> Term:
    """A sum, product, mean or scan, accumulated in the type of the result as Numba does."""
    writer, context, dtype = call.writer, call.writer.context, dtype_name(call.result)
    array, *axis = call.terms()
    _require(is_array(array.type) and all(is_integer(each.type) for each in axis))
    _require("dtype" not in call.nodes or np.can_cast(dtype_name(array.type), dtype))
    is_fortran = bare(array.type).layout == "F"
    if is_fortran and not axis and call.function in (np.prod, np.sum, np.mean):
        # Numba goes through a Fortran array in the order of memory, and through any other in C's.
        array = Term(ast.Attribute(array.code, "T", ast.Load()), array.type)
    elif call.function is np.prod and bare(array.type).ndim > 1:
        array = Term(writer.call(operations.in_c_order, array), array.type)
    is_regrouped = context.is_parallel or not context.is_exact
    if call.function not in (np.sum, np.mean) or np.dtype(dtype).kind not in "fc" or is_regrouped:
        return call.made(array, *axis, dtype=call.dtype)
    if dtype in ("float64", "complex128"):
        total = operations.double_sum if call.function is np.sum else operations.double_mean
        return Term(writer.call(total, dtype, array, *axis), call.result)
    # In single precision, the order of a long sum shows in its leading digits.
    _require(call.function is np.sum and not axis)
    return Term(writer.call(operations.ordered_sum, writer.applier, dtype, array), call.result)
