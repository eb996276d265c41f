"""Decides which operations on int64 give a wide integer, in place of a check for overflow.

A check is the default. Its result remembers the checked operations that it comes from, its *origins*. When a mask, a
remainder or a long shift cuts such a value down, the program expects it to be large, and tracing starts again with
those operations wide.
"""

from collections.abc import Sequence

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.integers import Origin, bounds_of, is_wide, origins_of
from sdfgjit.frontend.core.retracing import Retrace, Treatment
from sdfgjit.frontend.core.values import Value

# The operations whose result may leave int64: by many bits, or by one.
_SCALING = frozenset(("multiply", "left_shift", "power"))
GROWING = _SCALING | {"add", "subtract", "negative"}
# A sum of integers below this cannot overflow, so sums under a smaller modulus keep their checks.
_LARGE_MODULUS = 2**62
# A shorter shift rescales a fixed-point number. This one takes the upper part of a product.
_LONG_SHIFT = 32
# Each may cost an attempt at tracing, and those are limited.
_MOST_RETRACE_HINTS = 128


def widen_origins(b: Builder, name: str, operands: Sequence[Value]) -> None:
    """Trace again if the operation reduces a value whose origins are still checked."""
    if name in ("remainder", "bitwise_and", "right_shift"):
        _widen(b, name, operands[0], operands[1])
    if name == "bitwise_and":
        _widen(b, name, operands[1], operands[0])


def _widen(b: Builder, name: str, reduced: Value, limit: Value) -> None:
    """Trace again with the origins of `reduced` wide, if reducing it by `limit` shows that they may overflow."""
    sources = [each for each in origins_of([reduced]) if isinstance(each, Origin)]
    origins = [each for each in sources if not b.has_hint(Treatment.WIDE, each)]
    if not origins or sum(each is Treatment.WIDE for each, _ in b.retrace_hints) >= _MOST_RETRACE_HINTS:
        return
    is_scaled = any(origin.name in _SCALING for origin in origins)
    if name == "right_shift":
        expects_overflow = is_wide(reduced) or (is_scaled and bounds_of(b, limit)[0] >= _LONG_SHIFT)
    elif name == "remainder" or is_mask(b, limit):
        expects_overflow = is_scaled or is_wide(reduced) or bounds_of(b, limit)[1] >= _LARGE_MODULUS
    else:
        expects_overflow = False
    if expects_overflow:
        raise Retrace(*((Treatment.WIDE, origin) for origin in origins))


def is_mask(b: Builder, value: Value) -> bool:
    """Whether `&` with the value cuts to a width. A set of bits that changes as the program runs does not."""
    return (is_wide(value) or b.is_fixed(v.expr_of(value))) and bounds_of(b, value)[0] >= 0
