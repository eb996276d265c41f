"""Translates the body of one function into HLS C++. It makes no decisions: those are in the SDFG."""

from collections.abc import Callable, Mapping

from sdfgjit.cxx import statements as cxx
from sdfgjit.cxx.expressions import type_name
from sdfgjit.cxx.values import Values, bare
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import perfect_nest, walk
from sdfgjit.ir.data import Data, Scalar, Storage, Stream
from sdfgjit.ir.index import maximum, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit_fpga.nodes import LATENCY, RESTS, Burst, Gearbox, Move, Pipelined, Unrolled, Word, is_on_chip


class _Values(Values):
    def is_global(self, name: str) -> bool:
        return not isinstance(self._data[name], Scalar) and not is_on_chip(self._data[name])

    def address(self, memlet: Memlet) -> str:
        """A port, and a position in it."""
        return (
            f"{self.name(memlet.container)}, {bare(self.index(memlet.address(self._data[memlet.container].strides)))}"
        )

    def element(self, memlet: Memlet) -> str:
        return f"sj::load({self.address(memlet)})" if self.is_global(memlet.container) else super().element(memlet)

    def target(self, memlet: Memlet) -> str:
        return f"sj::element({self.address(memlet)})" if self.is_global(memlet.container) else super().element(memlet)


class Statements(cxx.Statements):
    """`used` has the names that it has printed, in order. `region` gives the call that stands for a region."""

    values: _Values

    def __init__(
        self,
        data: Mapping[str, Data],
        streams: Mapping[str, Stream],
        identifier: Callable[[str], str],
        region: Callable[[nodes.Concurrent, Callable[[str], str]], str] | None = None,
    ) -> None:
        super().__init__()
        self._data, self._streams, self._region = data, streams, region
        self.used: dict[str, str] = {}
        self.values = _Values(data, self.emit)
        self.values.name = lambda name: self.used.setdefault(name, identifier(name))

    def _node(self, node: nodes.Node) -> None:
        values, name = self.values, self.values.name
        match node:
            case nodes.Alloc():
                if is_on_chip(node.data):
                    self._declare(node)
            case Pipelined():
                self._pipelined(node)
            case Unrolled():
                with self.scope(self._head(node, "1")):
                    self._pragma("UNROLL")
                    self.body(node.body)
            case nodes.Counted():
                with self.scope(self._head(node, "1")):
                    self._pragma("PIPELINE off")
                    self.body(node.body)
            case Move():
                ends = (values.element(memlet.first()) for memlet in (node.output, node.input))
                self.emit("sj::move<{}>(&{}, &{});".format(node.output.shape[0], *ends))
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
        data, name = node.data, self.values.name(node.container)
        is_register, banks = data.storage is Storage.REGISTER, dict(data.location).get("banks", 1)
        self.emit(f"{type_name(data.dtype)} {name}[{max(product(data.shape).offset, 1)}]{' = {}' * is_register};")
        if is_register:
            self._pragma(f"ARRAY_PARTITION variable={name} type=complete")
        elif banks != 1:
            self._pragma(f"ARRAY_PARTITION variable={name} type=cyclic factor={banks}")

    def _pipelined(self, node: Pipelined) -> None:
        values, scopes = self.values, perfect_nest(node)[0][: node.levels]
        counters = [(values.name(x.symbol), bare(values.index(x.start)), values.index(x.stop)) for x in scopes]
        head = self._head(node, "1")
        if node.levels > 1:
            starts = ", ".join(f"{counter} = {start}" for counter, start, _ in counters)
            trips = " * ".join(values.index(maximum(scope.extent, 0)) for scope in scopes)
            head = f"for (long long trips = {trips}, {starts}; trips > 0; --trips)"
        with self.scope(head):
            self._pragma("PIPELINE II=1")
            for name in dict.fromkeys(m.container for each in walk(node.body) for m in each.outputs):
                if (
                    name in self._data
                    and RESTS in self._data[name].location
                    and self._data[name].storage is Storage.STACK
                ):
                    self._pragma(
                        f"DEPENDENCE variable={values.name(name)} type=inter dependent=true distance={LATENCY}"
                    )
            self.body(scopes[-1].body)
            if node.levels > 1:
                step = f"++{counters[0][0]};"
                for counter, start, stop in counters[1:]:
                    step = f"if (++{counter} == {stop}) {{ {counter} = {start}; {step} }}"
                self.emit(step)
