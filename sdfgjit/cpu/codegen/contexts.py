"""The array of words in which values travel to a function of its own: a task, a kernel or a region."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.values import Values
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.index import ZERO
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Node

# The header. Tasks have the status that they share, the program's outputs and the record of a failed check.
STATUS, OUTPUTS, FAILURE_RECORD = range(3)
# Code on one thread has the budget for polls, the flag for visible effects and the arguments' Python objects.
BUDGET, EFFECT, ARGUMENT_OBJECTS = range(3)
_HEADER_WORDS = 3


@dataclass(frozen=True)
class Context:
    """What follows the header: the symbols, then each container, as a scalar's value or an array's address."""

    symbols: Sequence[str]
    containers: Mapping[str, Data]
    # Whether an array's owner follows its address.
    has_owners: bool = False

    def slot(self, function: Function) -> str:
        """A context on the function's stack."""
        words = _HEADER_WORDS + len(self.symbols) + sum(map(self._words, self.containers.values()))
        return function.out.slot(f"[{words} x i64]")

    def position(self, symbol: str) -> int:
        """The word that holds a symbol."""
        return _HEADER_WORDS + self.symbols.index(symbol)

    def send(self, function: Function, context: str) -> None:
        """Store the function's values of all the symbols and containers."""
        values = function.values
        for position, symbol in enumerate(self.symbols, _HEADER_WORDS):
            function.out.do(f"store i64 {values.symbols[symbol]}, ptr {values.word(context, position)}")
        self.store(function, context, self.containers)

    def receive(self, function: Function, context: str) -> None:
        """Give all the symbols and containers the values that have been sent."""
        values = function.values
        for position, symbol in enumerate(self.symbols, _HEADER_WORDS):
            values.symbols[symbol] = function.out.read("i64", values.word(context, position))
        self.load(function, context, self.containers)

    def store(self, function: Function, context: str, names: Collection[str]) -> None:
        """Store some of the containers. One that has no value yet is zero."""
        out, values = function.out, function.values
        for name, data, position in self._places(names):
            if isinstance(data, Scalar):
                if name not in values.storage:
                    values.declare_scalar(name, data.dtype)
                values.store_to(values.word(context, position), values.load(Memlet.element(name)))
                continue
            storage = values.storage.get(name) or function.declare(name, data)
            for word, slot in enumerate((storage.slots[0], storage.owner)[: self._words(data)], position):
                out.do(f"store ptr {out.read('ptr', slot)}, ptr {values.word(context, word)}")

    def load(self, function: Function, context: str, names: Collection[str]) -> None:
        """Load some of the containers."""
        out, values = function.out, function.values
        for name, data, position in self._places(names):
            if isinstance(data, Scalar):
                values.store(Memlet.element(name), values.load_from(values.word(context, position), data.dtype))
                continue
            storage = function.declare(name, data)
            for word, slot in enumerate((storage.slots[0], storage.owner)[: self._words(data)], position):
                out.do(f"store ptr {out.read('ptr', values.word(context, word))}, ptr {slot}")

    def _places(self, names: Collection[str]) -> Iterator[tuple[str, Data, int]]:
        """The containers of these names, each with its first word."""
        position = _HEADER_WORDS + len(self.symbols)
        for name, data in self.containers.items():
            if name in names:
                yield name, data, position
            position += self._words(data)

    def _words(self, data: Data) -> int:
        return 1 + (data.dtype.kind == "c" if isinstance(data, Scalar) else self.has_owners)


def constant_of(values: Values, symbol: str) -> int | None:
    """The value of a symbol that has been given a constant, which then need not travel."""
    value = values.symbols.get(symbol, "")
    return int(value) if value.lstrip("-").isdecimal() else None


def free_symbols(node: Node, containers: Mapping[str, Data]) -> list[str]:
    """The symbols that a node needs from outside: its own, and those in the strides by which it finds elements."""
    used = set(node.symbols)
    for memlet in {memlet for each in walk([node]) for memlet in (*each.inputs, *each.outputs)}:
        if data := containers.get(memlet.container):
            axes = zip(memlet.subset, data.strides, strict=False)
            used.update(*(stride.symbols for index, stride in axes if index is not ZERO))
    return sorted(used - node.defines)
