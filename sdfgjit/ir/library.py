"""Library calls: dataflow nodes that the optimizer cannot look into, and knows by their memlets alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from numpy.typing import NDArray

from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir.data import Data, DType
from sdfgjit.ir.expr import TRUE, Expr
from sdfgjit.ir.index import ONE, ZERO, Index
from sdfgjit.ir.interning import derived
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import STATE_PREFIX, Body, Branch, Node
from sdfgjit.ir.printer import format_expr

# How the interpreter lends a call its operands: a memlet as a NumPy view, and an expression as a NumPy scalar.
ViewOf = Callable[[Memlet], NDArray[Any]]
ValueOf = Callable[[Expr], Any]


@dataclass(frozen=True, eq=False)
class LibraryCall(Node):
    """A computation that reads only its `inputs`, writes only its `outputs`, and always returns.

    Unlike an `Invocation`, it may be moved, run on any thread, and dropped if nothing uses its outputs.
    """

    @property
    def title(self) -> str:
        """The name of what is called, for reports."""
        return type(self).__name__

    @property
    def work(self) -> Index:
        """The cost for the optimizer, in multiplications."""
        return ONE

    def flops(self, data: Mapping[str, Data]) -> Index:
        """The number of real floating-point operations, for reports."""
        return ZERO

    def evaluate(self, view: ViewOf, value: ValueOf) -> None:
        """Store the outputs with NumPy. This is the call's reference meaning."""
        raise NotImplementedError

    def expand(self, names: Names) -> Body | None:
        """The same computation as maps and tasklets, if it has such a form."""
        return None

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, ExternCall] | None:
        """The condition on sizes and strides under which native code can do the work, and the call to that code."""
        return None


def chosen_routine(call: LibraryCall, data: Mapping[str, Data]) -> ExternCall:
    """The native call for a library call that the optimizer has kept, and so has put under its routine's condition."""
    if (found := call.routine(data)) is None:
        raise InvalidSDFG(f"{call.title} has no routine for these operands, and was not expanded")
    return found[1]


def is_library_choice(node: Node) -> bool:
    """Whether the node branches between a library call and, for small operands, an expansion not worth tuning."""
    if not isinstance(node, Branch) or not node.then:
        return False
    return isinstance(node.then[-1], LibraryCall) and not isinstance(node.then[-1], ExternCall)


def holds_whole_operation(node: Node) -> bool:
    """Whether the node holds a library call other than an `ExternCall`, which maps treat like a tasklet."""
    return any(issubclass(kind, LibraryCall) and kind is not ExternCall for kind in node.kinds)


class Passing(Enum):
    """How a native function takes one argument, and what it does with it."""

    VALUE = "value"  # A real number, in a register.
    ADDRESS = "address"  # A number or a letter, by the address of a copy, as in Fortran.
    READ = "read"  # An array, by the address of its first element.
    WRITE = "write"  # An array that it may also store to.


class Implementation(Protocol):
    """The code of an `ExternFunction`."""

    @property
    def address(self) -> int:
        """Where the machine code is in this process."""

    def __call__(self, *arguments: Any) -> Any:
        """The reference meaning, on NumPy's scalars and views."""


@dataclass(frozen=True)
class ExternFunction:
    """The declaration of a function with C's calling convention. It is safe to call from any thread, without the GIL.

    Besides its arguments, it reads and changes at most one named `state`, such as a random stream. The calls that
    share a state stay in order, with each other and with Python, and are never dropped.

    Without an `implementation`, it is the BLAS or LAPACK routine of that `name`, which each target supplies.
    """

    name: str
    parameters: tuple[Passing, ...]
    result: DType | None = None
    state: str | None = None
    implementation: Implementation | None = None


@dataclass(frozen=True, eq=False)
class ExternCall(LibraryCall):
    """A call of native code. `result` is the element that takes what the function returns.

    An array argument is the memlet of all the elements that the function may touch. The function gets the address of
    the first, so whoever makes the call sees to the strides that it expects.
    """

    function: ExternFunction
    arguments: tuple[Expr | Memlet | str, ...]
    result: Memlet | None = None
    cost: Index = ONE

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        arrays = (each for each in self.arguments if isinstance(each, Memlet))
        elements = (memlet for each in self.arguments if isinstance(each, Expr) for memlet in each.reads)
        return (*arrays, *elements, *self.states)

    @derived
    def outputs(self) -> tuple[Memlet, ...]:
        pairs = zip(self.arguments, self.function.parameters, strict=True)
        written = (each for each, passing in pairs if isinstance(each, Memlet) and passing is Passing.WRITE)
        return (*written, *([self.result] if self.result else []), *self.states)

    @property
    def states(self) -> tuple[Memlet, ...]:
        """The memlet that stands for the function's state, if it has one."""
        return (Memlet.element(STATE_PREFIX + self.function.state),) if self.function.state else ()

    @property
    def title(self) -> str:
        return self.function.name

    @property
    def work(self) -> Index:
        return self.cost

    @property
    def caption(self) -> str:
        operands = ", ".join(format_expr(each) if isinstance(each, Expr) else str(each) for each in self.arguments)
        target = f"{self.result} = " if self.result else ""
        state = f" with the state {self.function.state}" if self.function.state else ""
        return f"{target}extern {self.title}({operands}){state}"

    def evaluate(self, view: ViewOf, value: ValueOf) -> None:
        if self.function.implementation is None:
            raise NotImplementedError(f"{self.title} means what the library call that it stands for does")

        numbers = (value(each) if isinstance(each, Expr) else each for each in self.arguments)
        returned = self.function.implementation(*(view(x) if isinstance(x, Memlet) else x for x in numbers))
        if self.result:
            view(self.result)[...] = returned

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, ExternCall]:
        return TRUE, self
