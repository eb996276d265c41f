"""Lowers `pow(base, exponent, modulus)` on Python's integers, by repeated squaring."""

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.integers import from_words
from sdfgjit.frontend.core.scalars import check_python_agrees
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.python.integer_arithmetic import narrowed, operand_words, remainder
from sdfgjit.frontend.python.widening import widen_origins
from sdfgjit.frontend.wide import words as w
from sdfgjit.frontend.wide.division import Divisor, long_division
from sdfgjit.frontend.wide.words import UINT64, Words, on_words
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import FALSE, Expr, Read, all_of, cast, compare, index_value, select


def modular_power(b: Builder, *operands: Value) -> Value:
    """The value of `pow(base, exponent, modulus)`. Python takes over for a negative exponent or modulus."""
    if not all(v.kind_of(each) in (int, bool) for each in operands):
        raise UnsupportedError("pow() with a modulus, of anything but Python's integers", "convert them with int")
    widen_origins(b, "remainder", (operands[0], operands[2]))
    base, exponent, modulus = (operand_words(b, each) for each in operands)
    is_usual = all_of(w.is_less(Words.of(-1), exponent), w.is_less(Words.of(0), modulus))
    if is_usual is FALSE:
        raise v.unsupported("pow() with a negative exponent, or a modulus below 1")
    check_python_agrees(b, is_usual, "pow() has a negative exponent, or a modulus below 1")
    bits = narrowed(b, exponent, w.UINT64_RANGE).at(0)
    modulus = modulus if modulus.known == 2**64 else narrowed(b, modulus, (1, 2**64 - 1))
    residues = 0, modulus.bounds[1] - 1
    products = 0, residues[1] ** 2
    is_plain = w.word_count(products) == 1 or (modulus.known or 0).bit_count() == 1
    divisor = None if is_plain else Divisor.of(b.materialize, modulus.at(0))

    def times(left: Expr, right: Expr) -> Expr:
        product = w.multiply(Words((left,), residues), Words((right,), residues), products)
        return (long_division(b.materialize, product, divisor)[1]) if divisor else remainder(b, product, modulus).at(0)

    result = Read(UINT64, b.variable(remainder(b, Words.of(1), modulus).at(0), "power"))
    square = Read(UINT64, b.variable(remainder(b, base, modulus).at(0), "square"))
    length = b.index(on_words("subtract", w.word(64), w.leading_zeros(bits)), "bits", (0, 64))
    with b.nest([length], kind=nodes.Loop) as (position,):
        bit = on_words("bitwise_and", on_words("right_shift", bits, cast(index_value(position), UINT64)), 1)
        b.emit(nodes.Tasklet(result.memlet, select(compare("equal", bit, 1), times(result, square), result)))
        b.emit(nodes.Tasklet(square.memlet, times(square, square)))
    return from_words(b, Words((b.load(result),), residues))
