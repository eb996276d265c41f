"""MPI's nodes in an SDFG. They are calls, so no pass reorders, repeats or drops them."""

from collections.abc import Callable, Iterable
from typing import Any

from mpi4py import MPI

from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.expr import INT64, Expr, Read, compare, index_value
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Check, Failure
from sdfgjit.ir.runtime_calls import NativeCall, RuntimeCall
from sdfgjit_mpi.runtime.routines import Routine

# An argument of a routine: a number, or the address of an array.
Word = Expr | Index | Memlet | int


class MPIError(Exception):
    """The class that a failed check names. Calling it with the error code, as text, makes mpi4py's own exception."""

    def __new__(cls, code: str) -> Any:
        return MPI.Exception(int(code))


def native_call(
    routine: Routine,
    arguments: Iterable[Word],
    names: Names,
    stores: Iterable[Memlet] = (),
    is_blocking: bool = True,
    line: SourceLine | None = None,
    is_visible: bool = True,
) -> tuple[tuple[NativeCall, Check], list[Expr]]:
    """Return a call to one of MPI's routines with the check of its error code, and the routine's other results.

    Unless it `is_blocking`, MPI may go on using the arrays after the call.
    """
    words = tuple(index_value(each) if isinstance(each, (Index, int)) else each for each in arguments)
    results = [names.fresh("code"), *(names.fresh("given") for _ in range(1, routine.results))]
    code, *values = (Read(INT64, Memlet.element(name)) for name in results)
    declared = tuple((name, Scalar(INT64)) for name in results)
    effects = is_visible, is_blocking, tuple(stores)
    call = NativeCall(words, declared, frozenset(), "", routine, *effects, routine.name, line=line)
    return (call, Check(compare("equal", code, 0), Failure(MPIError, "{}", (code,)), line=line)), [*values]


def python_call(
    function: Callable[..., Any],
    arguments: Iterable[Expr | Memlet],
    name: str,
    data: Data,
    line: SourceLine | None = None,
) -> RuntimeCall:
    """Return a call to a Python function that only makes an object or an array, which is then the container `name`."""
    results, label = ((name, data),), getattr(function, "func", function).__name__
    return RuntimeCall((*arguments,), results, frozenset(), "", function, False, True, (), label, line=line)
