"""Loops and variables for the algorithms of containers, which are emitted as nodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import BOOL, FALSE, INT64, Expr, Read, any_of, index_value
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import Memlet

# More members than any memory holds.
MOST_MEMBERS = 2**44


class Register(NamedTuple):
    """A scalar that holds a count or a position, and may change."""

    name: str

    @property
    def current(self) -> Expr:
        """The expression for its value wherever that is evaluated."""
        return Read(INT64, Memlet.element(self.name))

    def get(self, b: Builder) -> Index:
        """Its value at this point."""
        return b.load_index(self.current, "n", (0, MOST_MEMBERS))

    def set(self, b: Builder, value: Index | Expr | int) -> None:
        b.emit(nodes.Tasklet(Memlet.element(self.name), value if isinstance(value, Expr) else index_value(value)))


def register(b: Builder, hint: str, initial: Index | Expr | int) -> Register:
    """A new register."""
    made = Register(b.names.fresh(hint))
    made.set(b, initial)
    return made


def position(b: Builder, expr: Expr) -> Index:
    """The present value of an expression for a count or a position."""
    return b.load_index(expr, "place", (0, MOST_MEMBERS))


@contextmanager
def repeating(b: Builder) -> Iterator[Callable[[Expr], None]]:
    """An endless loop. Gives a function that leaves it where a condition holds."""
    label = b.names.fresh("done")

    def leave_if(condition: Expr) -> None:
        with b.when(condition):
            b.emit(nodes.Break(label))

    with b.into() as body:
        yield leave_if
    loop = Draft()
    loop.add(nodes.While((), line=b.line), body)
    b.emit(nodes.Block(label, ()), loop)


@contextmanager
def counting(b: Builder, count: Index) -> Iterator[Index]:
    """A loop of `count` trips. Gives its counter."""
    counter = b.counter("k", ZERO, count)
    with b.into() as body:
        yield counter
    b.emit(nodes.Loop(str(counter), ZERO, count, ()), body)


def holds_for_any(b: Builder, count: Index, condition: Callable[[Index], Expr]) -> Expr:
    """Whether the condition holds at any of `count` positions."""
    found = Read(BOOL, b.variable(FALSE, "found"))
    with counting(b, count) as k:
        b.emit(nodes.Tasklet(found.memlet, any_of(found, condition(k))))
    return b.load(found)
