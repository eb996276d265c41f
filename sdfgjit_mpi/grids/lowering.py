"""Lets compiled code call a function of the runtime as one node, which is not a callback of the user's."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import Objects, register
from sdfgjit.frontend.core.scalars import is_integer, to_index
from sdfgjit.frontend.core.values import ArrayValue, Opaque, Value
from sdfgjit.ir.data import Object, Scalar
from sdfgjit.ir.expr import INT64, Expr, Read, index_value
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit_mpi.frontend.calls import unsupported
from sdfgjit_mpi.frontend.communicators import MOST_RANKS


def lower_calls(
    function: Callable[..., Any],
    stores_last: bool = False,
    gives: Callable[[int], Sequence[type]] = lambda count: (),
    kind: type[RuntimeCall] = RuntimeCall,
    is_confined: bool = True,
) -> None:
    """Have the tracer turn each call of a function into one node of the class `kind`.

    The function takes options (strings or None), and then integers, objects and arrays. From the number of those
    operands, `gives` tells the classes of its results: `int` is for one like a rank.
    """

    def lower(b: Builder, /, *given: Value) -> Value:
        options = tuple(takewhile(lambda each: each is None or isinstance(each, str), given))
        operands = given[len(options) :]
        arrays.store_pending(b)
        if stores_last:
            out = operands[-1]
            if not isinstance(out, ArrayValue) or out.part:
                raise unsupported(out, "an output")
            arrays.prepare_write(b, out)
        words = tuple(_word(b, each) for each in operands)
        stores = tuple(each for each in words[-1:] if stores_last and isinstance(each, Memlet))
        classes = {b.names.fresh("given"): each for each in gives(len(operands))}
        results = tuple((name, Scalar(INT64) if each is int else Object()) for name, each in classes.items())
        label = function.__name__ + "".join(f"[{each}]" for each in options if each)
        b.emit(kind(words, results, frozenset(), "", partial(function, *options), True, is_confined, stores, label))
        b.deferred.invalidate()
        return tuple(_result(b, name, each) for name, each in classes.items()) or None

    register(function, lowering=lower, objects=Objects.CAPTURED)


def _word(b: Builder, value: Value) -> Expr | Memlet:
    """Return the argument of the node for a traced operand."""
    if isinstance(value, ArrayValue):
        return arrays.in_memory(b, value, value.dtype).stored[0]
    if isinstance(value, Opaque):
        return Memlet.element(value.container)
    if not is_integer(value):
        raise unsupported(value, "an integer or an array")
    return index_value(to_index(b, value))


def _result(b: Builder, name: str, kind: type) -> Value:
    """Return the traced value for a result of the node."""
    if kind is not int:
        return Opaque(name, kind)
    return v.integer(b.load_index(Read(INT64, Memlet.element(name)), "mpi", (0, MOST_RANKS)))
