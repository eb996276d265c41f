"""Streams are ring buffers, and the processes of a `Concurrent` take turns on the calling thread.

A process that has to wait notes where it is and jumps to the next. That makes a switch cost nanoseconds, and a deadlock
certain to be seen. Whatever a process needs after a wait is kept in stack slots.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.statements import Translator
from sdfgjit.errors import Deadlock
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import INT64, Expr, Read, compare, constant, index_value, operation, select
from sdfgjit.ir.index import symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Tasklet

_FINISHED = -1


@dataclass
class _Turn:
    """A process being written. `place` is the slot for the number of the label at which it goes on."""

    place: str
    next_label: str
    resumptions: list[str] = field(default_factory=list)


def _counter(owner: str, role: str) -> Read:
    """A scalar that the code generator keeps for a stream or loop."""
    return Read(INT64, Memlet.element(f"{owner}#{role}"))


def _plus(counter: Expr, step: int) -> Expr:
    return operation("add", INT64, counter, constant(step, INT64))


class StreamingTranslator(Translator):
    """The translator for a program that has streams."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._turn: _Turn | None = None
        # The slot that keeps each symbol of a process across a wait.
        self._saved: dict[str, str] = {}
        # Counts the pushes, pops and finished processes. A round that leaves it as it was is a deadlock.
        self._progress = self.out.slot("i64", "0")

    def open_streams(self) -> None:
        """Allocate each stream's buffer, and clear its counters."""
        for name, data in self.unit.sdfg.streams.items():
            clears = (Tasklet(_counter(name, role).memlet, index_value(0)) for role in ("head", "tail", "count"))
            self.body((nodes.Alloc(name, Array.dense(data.dtype, data.shape)), *clears))

    def body(self, body: nodes.Body) -> None:
        if not (self._turn and any(node.contains(nodes.StreamAccess) for node in body)):
            super().body(body)
            return
        for node in body:
            self._restore_symbols()
            if isinstance(node, nodes.Counted) and node.contains(nodes.StreamAccess):
                self.body(_with_counter_in_memory(node))
                continue
            super().body((node,))
            if isinstance(node, Assign):
                slot = self._saved.setdefault(node.symbol, self.out.slot("i64", "0"))
                self.out.do(f"store i64 {self.values.symbols[node.symbol]}, ptr {slot}")

    def node(self, node: nodes.Node) -> None:
        if isinstance(node, nodes.StreamAccess):
            self._access(node)
        elif isinstance(node, nodes.Concurrent):
            self._take_turns(node)
        else:
            super().node(node)

    def _access(self, node: nodes.StreamAccess) -> None:
        """Write a push or pop, which first waits for room or for a number."""
        data, is_push = self.unit.sdfg.streams[node.stream], isinstance(node, nodes.Push)
        count, end = _counter(node.stream, "count"), _counter(node.stream, "tail" if is_push else "head")
        is_ready = compare("less", count, data.shape[0]) if is_push else compare("greater", count, 0)
        self._wait(lambda: self.values.real(is_ready), node)
        position = f"{node.stream}#position"
        element = Memlet.element(node.stream, [symbol(position)])
        if isinstance(node, nodes.Push):
            move = Tasklet(element, node.value)
        else:
            move = Tasklet(Memlet.element(node.results[0][0]), Read(data.dtype, element))
        following = select(compare("equal", _plus(end, 1), data.shape[0]), index_value(0), _plus(end, 1))
        updates = Tasklet(end.memlet, following), Tasklet(count.memlet, _plus(count, 1 if is_push else -1))
        with self.values.scope():
            super().body((Assign(position, end), move, *updates))
        self._note_progress()

    def _take_turns(self, node: nodes.Concurrent) -> None:
        """Write rounds in which each process runs until it has to wait, and repeat them until all have finished."""
        out, outer, before = self.out, self._turn, self.out.slot("i64")
        places = {process.name: out.slot("i64") for process in node.processes}
        for place in places.values():
            out.do(f"store i64 0, ptr {place}")
        top = out.label("round")
        out.enter(top)
        out.do(f"store i64 {out.read('i64', self._progress)}, ptr {before}")
        for process in node.processes:
            self._turn = _Turn(places[process.name], out.label("next"))
            with self.values.scope():
                self._process(process, self._turn, [places[name] for name in process.after if name in places])
        self._turn, end = outer, out.label("joined")
        with out.when(self._have_finished(list(places.values()))):
            out.jump(end)

        def has_progressed() -> str:
            then, now = (out.read("i64", slot) for slot in (before, self._progress))
            return out.value(f"icmp ne i64 {then}, {now}")

        self._wait(has_progressed, node)
        out.jump(top)
        out.enter(end)
        self._saved = self._saved if outer else {}

    def _process(self, process: nodes.Process, turn: _Turn, awaited: list[str]) -> None:
        """Write one process, and the switch that enters it where it last had to wait."""
        out, choice = self.out, self.out.label("resume")
        out.jump(choice)
        self._wait(lambda: self._have_finished(awaited), process)
        self.body(process.body)
        out.do(f"store i64 {_FINISHED}, ptr {turn.place}")
        self._note_progress()
        out.jump(turn.next_label)
        out.enter(choice)
        cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(turn.resumptions))
        out.do(f"switch i64 {out.read('i64', turn.place)}, label %{turn.next_label} [{cases}]")
        out.start(turn.next_label)

    def _wait(self, is_ready: Callable[[], str], node: nodes.Node) -> None:
        """Yield to the next process until a condition holds. Outside any process, waiting is a deadlock."""
        out, turn = self.out, self._turn
        if turn is None:
            self.function.require(is_ready(), self._deadlock(), node)
            return
        label = out.label("wait")
        out.enter(label)
        self._restore_symbols()
        with out.when(out.value(f"xor i1 {is_ready()}, true")):
            out.do(f"store i64 {len(turn.resumptions)}, ptr {turn.place}")
            out.jump(turn.next_label)
        turn.resumptions.append(label)

    def _restore_symbols(self) -> None:
        self.values.forget_indices()
        self.values.symbols |= {name: self.out.read("i64", slot) for name, slot in self._saved.items()}

    def _have_finished(self, places: list[str]) -> str:
        result = "true"
        for place in places:
            is_over = self.out.value(f"icmp eq i64 {self.out.read('i64', place)}, {_FINISHED}")
            result = self.out.value(f"and i1 {result}, {is_over}")
        return result

    def _note_progress(self) -> None:
        more = self.out.value(f"add i64 {self.out.read('i64', self._progress)}, 1")
        self.out.do(f"store i64 {more}, ptr {self._progress}")

    def _deadlock(self) -> nodes.Failure:
        streams = self.unit.sdfg.streams
        states = (f"{nodes.literal_template(name)} holds {{}} of {{}}" for name in streams)
        values = (x for name, data in streams.items() for x in (_counter(name, "count"), index_value(data.shape[0])))
        return nodes.Failure(Deadlock, f"all that is left waits for a stream: {', '.join(states)}", tuple(values))


def _with_counter_in_memory(node: nodes.Counted) -> nodes.Body:
    """A counted loop as a `while` loop, whose counter survives a wait."""
    counter, label = _counter(node.symbol, "next"), f"{node.symbol}#end"
    leave = nodes.Branch(compare("greater_equal", counter, node.stop), (nodes.Break(label),))
    trip = (leave, Assign(node.symbol, counter), Tasklet(counter.memlet, _plus(counter, 1)), *node.body)
    return Tasklet(counter.memlet, index_value(node.start)), nodes.Block(label, (nodes.While(trip, line=node.line),))
