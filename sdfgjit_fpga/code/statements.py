"""Prints the body of one function as HLS C++. It makes no decisions: those are in the SDFG."""

from collections.abc import Callable, Mapping

from sdfgjit.cxx import statements as cxx
from sdfgjit.cxx.values import Values, array_declaration, bare
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data, Storage
from sdfgjit.ir.index import maximum
from sdfgjit.ir.memlet import Memlet
from sdfgjit_fpga.nodes import SPACED, Burst, Gearbox, Move, Pipelined, Unrolled, Word, is_global
from sdfgjit_fpga.tuning import ADDITION_LATENCY

# Gives a name's identifier.
Namer = Callable[[str], str]
# Defines a region, whose names the caller knows by the given identifiers, and returns its call.
Definer = Callable[[nodes.Concurrent, Namer], str]


class _Values(Values):
    """A printer of values that reaches global memory through the words of a port."""

    def address(self, memlet: Memlet) -> str:
        """Return a port, and a position in it, as two arguments."""
        offset = memlet.address(self._data[memlet.container].strides)
        return f"{self.name(memlet.container)}, {bare(self.index(offset))}"

    def element(self, memlet: Memlet, function: str = "load") -> str:
        if is_global(self._data[memlet.container]):
            return f"sj::{function}({self.address(memlet)})"
        return super().element(memlet)

    def target(self, memlet: Memlet) -> str:
        return self.element(memlet, "element")


class Statements(cxx.Statements):
    """A printer of one function's body. `used` has the names that it has printed, in order, with their identifiers.

    Only the top function may hold regions. There, `region` defines one and returns its call.
    """

    values: _Values

    def __init__(self, data: Mapping[str, Data], identifier: Namer, region: Definer | None = None) -> None:
        super().__init__()
        self._data, self._region, self._depth = data, region, 1
        self.used: dict[str, str] = {}
        self.values = _Values(data, self.emit)
        self.values.name = lambda name: self.used.setdefault(name, identifier(name))

    def _node(self, node: nodes.Node) -> None:
        values, name = self.values, self.values.name
        match node:
            case nodes.Alloc():
                if not is_global(node.data):
                    self._declare(node)
            case Pipelined():
                self._pipelined(node)
            case nodes.Counted():
                with self.scope(self._head(node)):
                    self._pragma("UNROLL" if isinstance(node, Unrolled) else "PIPELINE off")
                    self.body(node.body)
            case Move():
                target, source = values.element(node.output.first()), values.element(node.input.first())
                self.emit(f"sj::move<{node.output.shape[0]}>(&{target}, &{source});")
            case Word(memory=Memlet(container=register)):
                call, stream = ("receive", node.source) if node.source else ("send", node.target or "")
                self.emit(f"sj::{call}({name(stream)}, {name(register)});")
            case Burst(memory=Memlet() as run):
                call, stream = ("write", node.source) if node.source else ("read", node.target or "")
                count = bare(values.index(run.volume))
                self.emit(f"sj::burst_{call}({values.address(run.first())}, {count}, {name(stream)});")
            case Gearbox(source=str(source), target=str(target)):
                layout = ", ".join(bare(values.index(index)) for index in (node.first, node.rows, node.columns))
                self.emit(f"sj::{'pack' if node.packs else 'unpack'}({layout}, {name(source)}, {name(target)});")
            case nodes.Push():
                self.emit(f"{name(node.stream)}.write({{{{{bare(values.expr(node.value))}}}}});")
            case nodes.Pop():
                self.emit(f"{name(node.results[0][0])} = {name(node.stream)}.read().lane[0];")
            case nodes.Concurrent() if self._region:
                self.emit(self._region(node, name))
            case _:
                super()._node(node)

    def _pragma(self, text: str) -> None:
        self.lines.append(f"#pragma HLS {text}")

    def _declare(self, node: nodes.Alloc) -> None:
        """Declare an on-chip array, split into as many memories as its lanes need."""
        data, name = node.data, self.values.name(node.container)
        banks = dict(data.location).get("banks", 1)
        if data.storage is Storage.REGISTER:
            self.emit(f"{array_declaration(name, data)} = {{}};")
            self._pragma(f"ARRAY_PARTITION variable={name} type=complete")
        else:
            self.emit(f"{array_declaration(name, data)};")
            if banks != 1:
                self._pragma(f"ARRAY_PARTITION variable={name} type=cyclic factor={banks}")

    def _pipelined(self, node: Pipelined) -> None:
        """Print a pipelined loop. A flattened one counts all its trips, and steps its counters like an odometer."""
        values, scopes = self.values, node.scopes
        counters = [(values.name(x.symbol), bare(values.index(x.start)), values.index(x.stop)) for x in scopes]
        head = self._head(node)
        if node.levels > 1:
            starts = ", ".join(f"{counter} = {start}" for counter, start, _ in counters)
            trips = " * ".join(values.index(maximum(scope.extent, 0)) for scope in scopes)
            head = f"for (long long trips = {trips}, {starts}; trips > 0; --trips)"
        with self.scope(head):
            self._pragma("PIPELINE II=1")
            for name in dict.fromkeys(m.container for each in walk(node.body) for m in each.outputs):
                data = self._data.get(name)
                if data and data.storage is Storage.STACK and SPACED in data.location:
                    distance = f"distance={ADDITION_LATENCY}"
                    self._pragma(f"DEPENDENCE variable={values.name(name)} type=inter dependent=true {distance}")
            self.body(scopes[-1].body)
            if node.levels > 1:
                step = f"++{counters[0][0]};"
                for counter, start, stop in counters[1:]:
                    step = f"if (++{counter} == {stop}) {{ {counter} = {start}; {step} }}"
                self.emit(step)
