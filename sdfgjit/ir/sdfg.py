"""The SDFG: a whole program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, TypeVar

from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data, Object, Scalar, Stream
from sdfgjit.ir.interning import derived
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import PYTHON, STATE_PREFIX, Alloc, Bind, Body, Invocation, Tasklet
from sdfgjit.ir.printer import format_body, format_data

# The symbol for the number of threads, which every SDFG may use. No user's name can equal it.
THREADS = "#threads"
# The stage at which nothing is left to do but generate code.
FINISHED = "finished"


class Parameter(NamedTuple):
    """Where a symbol gets its value: from an integer argument, or from an axis of an array argument."""

    argument: str
    source: Literal["value", "shape", "stride"] = "value"
    axis: int = 0

    def value(self, arguments: Mapping[str, Any]) -> int:
        """The symbol's value in a call with these arguments."""
        given = arguments[self.argument]
        if self.source == "value":
            return int(given)
        return int(given.shape[self.axis] if self.source == "shape" else given.strides[self.axis] // given.itemsize)


@dataclass(frozen=True, eq=False, repr=False)
class SDFG:
    """A stateful dataflow multigraph in structured form. Printing it gives its text.

    `prologue` computes scalars from the arguments and checks the guards that `body` relies on. Array arguments
    that are written overlap no others, except those in the same set of `overlapping`.
    """

    name: str
    arguments: Mapping[str, Data]
    parameters: Mapping[str, Parameter]
    body: Body
    prologue: Body = ()
    overlapping: tuple[frozenset[str], ...] = ()
    names: Names = field(default_factory=Names)
    # What the `NestedSDFG` nodes call, here and in these functions themselves.
    functions: Mapping[str, SDFG] = field(default_factory=dict)
    streams: Mapping[str, Stream] = field(default_factory=dict)
    # The last of the optimizer's scheduling steps that has been taken. Only later ones may follow.
    stage: str | None = None

    @derived
    def data(self) -> Mapping[str, Data]:
        """The descriptor of every container. Transients are declared where they are allocated, bound or stored."""
        found = {**self.arguments, **dict.fromkeys(self.states, Object())}
        for node in walk(self.prologue + self.body):
            if isinstance(node, (Alloc, Bind)):
                found[node.container] = node.data
            elif isinstance(node, Invocation):
                found |= {PYTHON: Object(), **dict(node.results)}
            elif isinstance(node, Tasklet) and node.output.container not in found:
                found[node.output.container] = Scalar(node.value.dtype)
        return found

    @derived
    def states(self) -> tuple[str, ...]:
        """The containers that stand for the states of native functions."""
        return tuple(sorted({name for node in self.body for name in node.writes if name.startswith(STATE_PREFIX)}))

    @derived
    def external(self) -> frozenset[str]:
        """The containers that exist before the call and outlive it: the arguments and the states."""
        return frozenset((*self.arguments, *self.states))

    @property
    def scheduled_for(self) -> str | None:
        """The target that it has been optimized for, unless that is the CPU. A plug-in's stage is "for <target>"."""
        return self.stage.removeprefix("for ") if self.stage and self.stage.startswith("for ") else None

    @property
    def bodies(self) -> Body:
        """The statements of the body and of every function."""
        return (*self.body, *(node for function in self.functions.values() for node in function.body))

    def with_body(self, body: Body) -> Self:
        """The SDFG with another body, or the same SDFG if the nodes are the same."""
        return self if body == self.body else replace(self, body=body)

    @property
    def signature(self) -> str:
        """The name and the typed arguments, as text."""
        return f"{self.name}({', '.join(f'{name}: {format_data(data)}' for name, data in self.arguments.items())})"

    def __repr__(self) -> str:
        lines = [f"sdfg {self.signature}:"]
        lines += [f"  overlapping {', '.join(sorted(group))}" for group in self.overlapping]
        lines += [f"  stream {name}: {format_data(data)}" for name, data in self.streams.items()]
        if self.prologue:
            lines += ["  prologue:", *format_body(self.prologue, "    ")]
        return "\n".join([*lines, *format_body(self.body, "  "), *map(repr, self.functions.values())])


# An SDFG of any subclass, for the functions that return one of the class that they are given.
S = TypeVar("S", bound=SDFG)
