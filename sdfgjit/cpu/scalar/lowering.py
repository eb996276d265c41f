"""The choice of the rule for an operation and its operands' dtype."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from llvmlite.binding import llvm_version_info

from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.scalar import complex_arithmetic, complex_elementary, elementary, integers
from sdfgjit.cpu.scalar.casts import cast
from sdfgjit.cpu.scalar.complex_arithmetic import COMPLEX_RULES, Complex
from sdfgjit.cpu.scalar.floats import FLOAT_RULES
from sdfgjit.cpu.scalar.integers import BOOL_RULES, INTEGER_RULES
from sdfgjit.cpu.scalar.libm import MathLibrary
from sdfgjit.cpu.scalar.modulo import MODULO_RULES
from sdfgjit.cpu.scalar.register import Register
from sdfgjit.cpu.scalar.types import BOOL, Value, part_dtype
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.data import DType
from sdfgjit.ir.operations import ELEMENTARY, RELATIONS, SUMMAND

Number = Register | Complex

_RULES: dict[str, Mapping[str, Callable[..., Number]]] = {
    "b": BOOL_RULES,
    "i": INTEGER_RULES,
    "u": INTEGER_RULES,
    "f": FLOAT_RULES,
    "c": COMPLEX_RULES,
}
_RELATIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_LOGICAL: dict[str, Callable[..., Register]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}
_ANY_KIND: dict[str, Callable[..., Number]] = {
    "imag": lambda z: z.imag if isinstance(z, Complex) else z.like(0),
    "complex": Complex,
    "to_bits": lambda x: x.view("u"),
    "from_bits": lambda bits: bits.view("f"),
    "select": lambda condition, chosen, otherwise: otherwise.unless(condition, chosen),
}
# Only these take fast-math flags: the formulas behind other operations depend on each rounding.
_RELAXABLE = frozenset(["add", "subtract", "multiply", "product", "divide", "square", "reciprocal"])
# The forms of an extreme that LLVM vectorizes as a reduction while honouring NaN.
EXTREME_REDUCTIONS = {"maximum": "maximum", "minimum": "minimum", "fmax": "maximumnum", "fmin": "minimumnum"}
if llvm_version_info < (22,):  # Its vectors of those two can lose a number that is paired with a NaN.
    EXTREME_REDUCTIONS |= {"fmax": "maxnum", "fmin": "minnum"}


class ScalarLowering:
    """Emits the operations of `sdfgjit.ir.operations`. None starts a new block in the function being written.

    If it `is_exact`, it leaves LLVM no freedom to round otherwise than the code says.
    """

    def __init__(self, machine: Machine, fastmath: bool, is_exact: bool = False) -> None:
        self._library = MathLibrary(machine, uses_variants=not is_exact)
        self._fastmath, self._is_exact = fastmath and not is_exact, is_exact
        self._has_relaxed = False

    @property
    def depends_on_optimizer(self) -> bool:
        """Whether the operations emitted so far may give other bits optimized than unoptimized.

        That leaves out the sign and payload of a NaN, which LLVM never promises.
        """
        # Without FMA, LLVM fuses a multiply-add of constants, and no other.
        return self._has_relaxed or self._library.has_used_variants or not self._library.has_fma

    def operation(
        self, out: FunctionWriter, name: str, operands: Sequence[Value], dtype: DType, lanes: int = 1
    ) -> Value:
        """The result of an operation, in `dtype`. With several `lanes`, it may raise `NoVectorForm`."""
        flags = "contract" if name == "product" and not self._is_exact else ""
        if self._fastmath and name in _RELAXABLE and (dtype.kind == "f" or name not in ("divide", "reciprocal")):
            flags = "reassoc contract arcp"
        self._has_relaxed |= bool(flags) and dtype.kind in "fc"
        numbers = [_unpack(out, operand, flags, lanes) for operand in operands]
        return _pack(self._apply(name, operands[0].dtype.kind, numbers, dtype), dtype)

    def reduce(self, out: FunctionWriter, name: str, accumulator: Value, value: Value, lanes: int = 1) -> Value:
        """One step of a reduction, in the form that the loop vectorizer knows."""
        dtype = accumulator.dtype
        flags = "reassoc contract" if name in ("add", "multiply") and not self._is_exact else ""
        is_extreme = dtype.kind == "f" and name in EXTREME_REDUCTIONS and not self._is_exact
        self._has_relaxed |= is_extreme or (bool(flags) and dtype.kind in "fc")
        total, item = _unpack(out, accumulator, flags, lanes), _unpack(out, value, flags, lanes)
        if is_extreme:
            assert isinstance(total, Register) and isinstance(item, Register)
            # Like NumPy, this does not order the two zeros, which would double the work.
            return _pack(total.intrinsic(EXTREME_REDUCTIONS[name], item, flags="nsz"), dtype)
        return _pack(self._apply(name, dtype.kind, [total, item], dtype), dtype)

    def imports(self) -> dict[str, int]:
        """The addresses of the external symbols used so far that the process would not resolve by name."""
        return dict(self._library.imports)

    def _apply(self, name: str, kind: str, operands: list[Any], dtype: DType) -> Number:
        """The result of the rule for operands of this kind of dtype."""
        first = operands[0]
        if name in _RULES[kind]:
            return _RULES[kind][name](*operands)
        if name in RELATIONS:
            return _compare(_RELATIONS[RELATIONS[name]], *operands)
        if name in _LOGICAL:
            return _convert(_LOGICAL[name](*(_convert(operand, BOOL) for operand in operands)), dtype)
        if name in ("cast", "real", SUMMAND):
            return _convert(first, dtype)
        if name in _ANY_KIND:
            return _ANY_KIND[name](*operands)
        if kind == "f" and name in MODULO_RULES:
            return MODULO_RULES[name](self._library, *operands)
        if kind == "f" and (name in ELEMENTARY or name in ("erf", "erfc")):
            return elementary.evaluate(self._library, name, *operands)
        if kind == "c" and (name in ELEMENTARY or name == "sqrt"):
            return complex_elementary.evaluate(self._library, name, *operands)
        raise TypeError(f"{name} has no loop for operands of kind {kind!r}")


def _unpack(out: FunctionWriter, value: Value, flags: str, lanes: int) -> Number:
    """A value as registers, whose arithmetic carries these fast-math flags."""
    parts = [Register(out, part_dtype(value.dtype), part, flags, lanes) for part in value.parts]
    return Complex(*parts) if value.dtype.kind == "c" else parts[0]


def _pack(number: Number, dtype: DType) -> Value:
    return Value(dtype, (number.real.text, number.imag.text) if isinstance(number, Complex) else (number.text,))


def _compare(relation: str, a: Number, b: Number) -> Register:
    if isinstance(a, Complex) and isinstance(b, Complex):
        return complex_arithmetic.compare(relation, a, b)
    assert isinstance(a, Register) and isinstance(b, Register)
    return a.compare(relation, b) if a.dtype.kind == b.dtype.kind else integers.compare_mixed(relation, a, b)


def _convert(number: Number, dtype: DType) -> Number:
    """A number in another dtype. A real dtype takes the real part, and bool asks whether either part is nonzero."""
    part = part_dtype(dtype)
    if isinstance(number, Register):
        real = cast(number, part)
        return Complex(real, real.like(0)) if dtype.kind == "c" else real
    if dtype.kind == "c":
        return Complex(cast(number.real, part), cast(number.imag, part))
    return ~number.is_zero() if dtype.kind == "b" else cast(number.real, dtype)
