"""What the user's names stand for at one place of a graph that is being built."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sdfgjit.analysis.accesses import Range
from sdfgjit.errors import Fault, InvalidSDFG, SourceLine
from sdfgjit.frontend.snippets import Setting
from sdfgjit.frontend.wide.words import INT64_RANGE
from sdfgjit.handbuilt.descriptors import Container
from sdfgjit.ir.data import DType, Scalar, Stream
from sdfgjit.ir.expr import INT64, Expr, Read, at_most, cast
from sdfgjit.ir.index import Index, Interval, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Assign, Counted, Node


@dataclass
class Program:
    """What all the places share."""

    names: Names
    containers: Mapping[str, Container]
    symbols: Mapping[str, DType]  # Those that were declared.
    # The scalar behind each symbol that an edge assigns, since a symbol of the IR has one value.
    variables: dict[str, Read] = field(default_factory=dict)
    initialized_by_caller: set[str] = field(default_factory=set)
    bounds: dict[str, Interval] = field(default_factory=dict)
    facts: list[Expr] = field(default_factory=list)
    streams: dict[str, Stream] = field(default_factory=dict)

    def is_stream(self, name: str) -> bool:
        return name in self.containers and isinstance(self.containers[name].data, Stream)

    def is_integer(self, name: str) -> bool:
        """Whether an index may use it."""
        if container := self.containers.get(name):
            return isinstance(container.data, Scalar) and container.data.dtype.kind in "iu"
        return name not in self.symbols or self.symbols[name] == INT64

    def counter(self, hint: str, start: Index, stop: Index) -> str:
        low, high = (end.interval(lambda name: self.bounds.get(name, INT64_RANGE)) for end in (start, stop))
        self.bounds[name := self.names.fresh(hint)] = (
            max(low[0], INT64_RANGE[0]),
            min(max(low[0], high[1]), INT64_RANGE[1]),
        )
        return name


@dataclass(frozen=True)
class Scope:
    program: Program
    values: Mapping[str, Index]
    # Each container that exists here, under its name in the IR.
    placed: Mapping[str, tuple[str, Container]]
    loops: tuple[Counted, ...] = ()
    maps: tuple[Counted, ...] = ()
    assigned: frozenset[str] = frozenset()
    written: frozenset[str] = frozenset()  # By this state.
    line: SourceLine | None = None
    # What has to come before the state or edge, and before its outermost map.
    prelude: list[Node] = field(default_factory=list)
    guards: list[Node] = field(default_factory=list)
    sampled: dict[str, Index] = field(default_factory=dict)

    def anew(self, assigned: frozenset[str], written: frozenset[str] = frozenset()) -> Scope:
        """For a state or an edge, which reads the variables again."""
        return replace(self, assigned=assigned, written=written, prelude=[], sampled={})

    def knows(self, name: str) -> bool:
        return name in self.values or name in self.program.variables or name in self.program.symbols

    def number(self, name: str) -> Read:
        """The scalar that holds a variable, a float symbol or a scalar container."""
        program = self.program
        if name in program.variables:
            if name not in self.assigned:
                if name not in program.symbols:
                    raise Fault(f"the symbol `{name}` may be read before an edge assigns it")
                program.initialized_by_caller.add(name)
            return program.variables[name]
        if name in program.symbols:
            return Read(program.symbols[name], Memlet.element(name))
        if name not in program.containers:
            raise Fault(f"the symbol `{name}` is unknown; declare it with add_symbol")
        if name in self.written:
            raise Fault(f"the scalar `{name}` is in an index of the state that writes it; write it in an earlier state")
        own, container = self.container(name)
        return Read(container.data.dtype, Memlet.element(own))

    def lookup(self, name: str) -> Index:
        if name in self.values:
            return self.values[name]
        if not self.program.is_integer(name):
            raise Fault(f"`{name}` is in an index, but is not an integer")
        if name not in self.sampled:
            value, self.sampled[name] = self.number(name), symbol(self.program.names.fresh(name))
            self.prelude.append(Assign(str(self.sampled[name]), cast(value, INT64), line=self.line))
        return self.sampled[name]

    def meanings(self, names: frozenset[str]) -> dict[str, Index]:
        return {name: self.lookup(name) for name in sorted(names)}

    def index(self, raw: Index) -> Index:
        return raw.substitute(self.meanings(raw.symbols))

    def container(self, name: str) -> tuple[str, Container]:
        if name not in self.placed:
            is_declared = name in self.program.containers
            raise Fault(f"the container `{name}` " + ("does not live here" if is_declared else "is not declared"))
        return self.placed[name]

    @property
    def ranges(self) -> Sequence[Range]:
        return [Range(each.symbol, each.start, each.stop) for each in self.loops + self.maps]

    @property
    def setting(self) -> Setting:
        limits = [
            fact
            for name, start, stop in self.ranges
            for fact in (at_most(start, symbol(name)), at_most(symbol(name), stop - 1))
        ]
        return Setting(self.program.names, self.program.bounds, [*self.program.facts, *limits], self.line)


@contextmanager
def blaming(*places: object) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise InvalidSDFG(f"{', '.join(map(str, places))}: {fault}") from None
