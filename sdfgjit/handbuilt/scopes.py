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
    """The state of a build that all places share."""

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
        """Whether the name is one that an index may use."""
        if container := self.containers.get(name):
            return isinstance(container.data, Scalar) and container.data.dtype.kind in "iu"
        return name not in self.symbols or self.symbols[name] == INT64

    def changing(self, names: frozenset[str]) -> frozenset[str]:
        """The names among these whose values can change as the SDFG runs."""
        return names & {*self.variables, *self.containers}

    def counter(self, hint: str, start: Index, stop: Index) -> str:
        """A new name for the counter of a map or a loop, whose bounds are recorded."""
        low, high = (end.interval(lambda name: self.bounds.get(name, INT64_RANGE)) for end in (start, stop))
        name = self.names.fresh(hint)
        self.bounds[name] = max(low[0], INT64_RANGE[0]), min(max(low[0], high[1]), INT64_RANGE[1])
        return name


@dataclass(frozen=True)
class Scope:
    """One place in the graph. `values` has the meaning of each map parameter, loop counter and fixed symbol."""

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
    # The symbol that holds the present value of each variable or scalar that an index has used.
    sampled: dict[str, Index] = field(default_factory=dict)

    def anew(self, assigned: frozenset[str], written: frozenset[str] = frozenset()) -> Scope:
        """The scope for a state or an edge, which reads the variables again."""
        return replace(self, assigned=assigned, written=written, prelude=[], sampled={})

    def knows(self, name: str) -> bool:
        """Whether the name is a symbol here."""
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
        """The index that a name stands for. A value that can change is read once, in the prelude."""
        if name in self.values:
            return self.values[name]
        if not self.program.is_integer(name):
            raise Fault(f"`{name}` is in an index, but is not an integer")
        if name not in self.sampled:
            value, self.sampled[name] = self.number(name), symbol(self.program.names.fresh(name))
            self.prelude.append(Assign(str(self.sampled[name]), cast(value, INT64), line=self.line))
        return self.sampled[name]

    def meanings(self, names: frozenset[str]) -> dict[str, Index]:
        """The index that each of the names stands for."""
        return {name: self.lookup(name) for name in sorted(names)}

    def index(self, raw: Index) -> Index:
        """An index in the user's names, in those of the IR."""
        return raw.substitute(self.meanings(raw.symbols))

    def container(self, name: str) -> tuple[str, Container]:
        """The IR's name for a container that exists here, and the container."""
        if name not in self.placed:
            is_declared = name in self.program.containers
            raise Fault(f"the container `{name}` " + ("does not live here" if is_declared else "is not declared"))
        return self.placed[name]

    @property
    def counted(self) -> tuple[Counted, ...]:
        """The loops and maps around this place, outermost first."""
        return self.loops + self.maps

    @property
    def ranges(self) -> Sequence[Range]:
        """The ranges of the loops and maps around this place."""
        return [Range(each.symbol, each.start, each.stop) for each in self.counted]

    @property
    def setting(self) -> Setting:
        """What the tracer may assume here."""
        facts = list(self.program.facts)
        for name, start, stop in self.ranges:
            facts += at_most(start, symbol(name)), at_most(symbol(name), stop - 1)
        return Setting(self.program.names, self.program.bounds, facts, self.line)


@contextmanager
def blaming(*places: object) -> Iterator[None]:
    """A context in which a `Fault` becomes an `InvalidSDFG` that names these places."""
    try:
        yield
    except Fault as fault:
        raise InvalidSDFG(f"{', '.join(map(str, places))}: {fault}") from None
