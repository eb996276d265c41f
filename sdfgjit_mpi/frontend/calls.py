"""What the lowerings share. A form that they do not know is unsupported, and so becomes a callback to mpi4py."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import registry
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_pending
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import Objects, Role
from sdfgjit.frontend.core.values import Opaque, Value
from sdfgjit.ir.data import Object
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit_mpi.nodes import Word, native_call, python_call
from sdfgjit_mpi.runtime.routines import Routine, routine

C_INT = (-(2**31), 2**31 - 1)


# A decorator that registers the lowering of these members of one of mpi4py's classes.
member = partial(registry.member, role=Role.MEMBER, objects=Objects.CAPTURED)


def unsupported(value: Value, role: str) -> UnsupportedError:
    """The error for an argument that the lowering does not know, which makes the call a callback."""
    return v.unsupported(f"{v.describe(value)} as {role}")


def is_a(value: Value, kind: type) -> bool:
    """Whether the value is a Python object of this class."""
    return isinstance(value, Opaque) and value.kind is not None and issubclass(value.kind, kind)


def handle(value: Value, kind: type) -> Memlet:
    """The operand from which a native call reads the MPI handle of an object of this class."""
    if not isinstance(value, Opaque) or not is_a(value, kind):
        raise unsupported(value, f"an MPI.{kind.__name__}")
    return Memlet.element(value.container)


def call(
    b: Builder, called: str | Routine, *arguments: Word, stores: Iterable[Memlet] = (), is_blocking: bool = True
) -> list[Expr]:
    """Emit a call of an MPI routine, and return its results. `stores` are the buffers that it writes."""
    store_pending(b)
    found = routine(called) if isinstance(called, str) else called
    emitted, results = native_call(found, arguments, b.names, stores, is_blocking)
    for node in emitted:
        b.emit(node)
    b.deferred.invalidate()
    return results


def query(b: Builder, called: str | Routine, *arguments: Word, bounds: tuple[int, int] = C_INT) -> list[Index]:
    """The integers that a routine gives. They are known only at run time, so that all ranks can share the code."""
    return [b.load_index(result, "mpi", bounds) for result in call(b, called, *arguments)]


def made(b: Builder, kind: type, function: Callable[..., Any], *arguments: Memlet) -> Opaque:
    """A new mpi4py object, which `function` makes at run time."""
    name = b.names.fresh(kind.__name__.lower())
    b.emit(python_call(function, arguments, name, Object()))
    return Opaque(name, kind, is_own=True)
