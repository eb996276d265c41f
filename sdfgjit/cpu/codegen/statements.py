"""Translates nodes into one LLVM function. It makes no decisions: schedules and storage are in the SDFG."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen import interrupts, unrolling, vector_loops, zeros
from sdfgjit.cpu.codegen.independence import has_independent_accesses, reads_of_swapped_buffers
from sdfgjit.cpu.codegen.profiling import Clock
from sdfgjit.cpu.codegen.values import Storage, Values
from sdfgjit.cpu.codegen.writer import FunctionWriter, ModuleWriter
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.scalar import ScalarLowering, Value
from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir import data as descriptors
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import Expr, Read
from sdfgjit.ir.index import Index, maximum, product
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.resolution import Combiner, combined
from sdfgjit.ir.sdfg import SDFG

# In registers, each owner is merged over every path to the exit, which takes LLVM very long in a large program.
_MOST_OWNERS_IN_REGISTERS = 32
OUT_OF_MEMORY = nodes.Failure(MemoryError, "unable to allocate an array")


@dataclass
class Unit:
    """What the functions of one program share."""

    sdfg: SDFG
    scalars: ScalarLowering
    attributes: str
    machine: Machine
    run_on_threads: Callable[[Function, nodes.Map], None]
    call_python: Callable[[Function, nodes.Callback], None]
    call_nested: Callable[[Function, nodes.NestedSDFG], None]
    functions: Mapping[str, SDFG]
    module: ModuleWriter = field(default_factory=ModuleWriter)
    failures: list[tuple[nodes.Failure, nodes.Node | None]] = field(
        default_factory=lambda: [(interrupts.INTERRUPTED, None)]
    )
    routines: set[str] = field(default_factory=set)
    python_functions: set[str] = field(default_factory=set)
    objects: dict[str, Any] = field(default_factory=dict)  # By symbol.
    native_functions: dict[str, Any] = field(default_factory=dict)
    marked_loops: list[nodes.Counted] | None = None  # If given, each loop's metadata has its position in here.

    def __post_init__(self) -> None:
        self.dependences = Dependences(self.sdfg)
        self.aliases = self.dependences.aliases
        repeated = (
            n for loop in walk(self.sdfg.body) if isinstance(loop, (nodes.Loop, nodes.While)) for n in loop.body
        )
        carriers = (n for n in repeated if isinstance(n, nodes.Bind) and not n.data.shape)
        self.carried = {carrier.source.container for carrier in carriers}
        self._root = self.module.metadata("distinct !{!self}")
        self._classes: dict[str, str] = {}
        self._representatives = self.aliases.classes()

    def status_of(self, failure: nodes.Failure, node: nodes.Node | None = None) -> int:
        """A new status, with which the program reports this failure."""
        self.failures.append((failure, node))
        return -len(self.failures)

    def object(self, value: Any) -> str:
        """The address of a Python object, which has to outlive the code."""
        self.objects[name := f"sdfgjit.object{len(self.objects)}"] = value
        self.module.declare(f"@{name} = external global i8")
        return f"@{name}"

    def alias_class(self, container: str) -> str:
        """Tells LLVM, as a type of its own, that a container overlaps no other outside its class."""
        name = self._representatives.get(container, container)
        if name not in self._classes:
            kind = self.module.metadata(f'!{{!"class {len(self._classes)}", {self._root}, i64 0}}')
            self._classes[name] = ", !tbaa " + self.module.metadata(f"!{{{kind}, {kind}, i64 0}}")
        return self._classes[name]


class Function:
    """Every path ends at the label `exit`, with the outcome in the slot `status`."""

    def __init__(self, unit: Unit, header: str, is_task: bool = False) -> None:
        self.unit, self.is_task = unit, is_task
        self.out = FunctionWriter(unit.module, f"{header} {unit.attributes}")
        self.values = Values(self.out, unit.scalars)
        self.status = self.out.slot("i64", "0")
        self.outputs = "%outputs"
        self.shared_status = self.stored_flag = self.argument_objects = self.call_record = ""
        self.clock: Clock | None = None
        self._owners: list[str] = []
        self._labels: dict[str, str] = {}
        self._groups: list[str] = []
        # The work that may yet be done before the next poll for signals.
        self.budget = self.out.slot("i64", str(interrupts.BUDGET))
        # Whether the code being written may run again before the function's caller can poll.
        self.repeats = is_task

    def declare(self, name: str, data: descriptors.Data, owns: bool = False) -> Storage:
        known = self.values.storage.get(name)
        slots, owner = (
            (known.slots, known.owner) if known else ([self.out.slot("ptr", "null")], self.out.slot("ptr", "null"))
        )
        if owns and owner not in self._owners:
            self._owners.append(owner)
        self.values.storage[name] = Storage(data, slots, owner, self.unit.alias_class(name))
        return self.values.storage[name]

    def leave(self, status: str | int) -> None:
        self.out.do(f"store i64 {status}, ptr {self.status}")
        self.out.jump("exit")

    def give(self, node: nodes.Return) -> None:
        self._write_outputs(node.values)
        self.leave(node.exit)

    def release_all(self) -> None:
        self.out.enter("exit")
        for owner in self._owners:
            self.release(owner, "volatile" * (len(self._owners) > _MOST_OWNERS_IN_REGISTERS))

    def require(self, condition: str, failure: nodes.Failure, node: nodes.Node | None = None) -> None:
        fail, fine = self.out.label("fail"), self.out.label("fine")
        self.out.do(f'br i1 {condition}, label %{fine}, label %{fail}, !prof !{{!"branch_weights", i32 2000, i32 1}}')
        self.out.start(fail)
        with self.values.scope():
            self.fail(failure, node)
        self.out.enter(fine)

    def body(self, body: nodes.Body) -> None:
        for node in body:
            if self.clock:
                self.clock.enter(self, node)
            self._node(node)

    def _nested(self, body: nodes.Body) -> None:
        with self.values.scope():
            self.body(body)

    def _trip(self, node: nodes.Counted | nodes.While) -> None:
        if interrupts.needs_poll(node):
            interrupts.poll(self, node)
        repeats, self.repeats = self.repeats, True
        self.body(node.body)
        self.repeats = repeats

    def _node(self, node: nodes.Node) -> None:
        out, values = self.out, self.values
        if isinstance(node, (nodes.Tasklet, nodes.Map, LibraryNode)):
            self._note_visible_store(node)
        interrupts.charge(self, node)
        match node:
            case nodes.Tasklet(wcr=Combiner() as wcr):
                values.store(node.output, values.expr(combined(wcr, Read(node.value.dtype, node.output), node.value)))
            case nodes.Tasklet():
                value = values.expr(node.value)
                if isinstance(node.wcr, str):
                    value = self.unit.scalars.reduce(out, node.wcr, values.load(node.output), value)
                values.store(node.output, value)
            case nodes.Assign():
                values.symbols[node.symbol] = values.expr(node.value).parts[0]
            case nodes.Check():
                self.require(values.expr(node.condition).parts[0], node.failure, node)
            case nodes.Raise():
                self.fail(node.failure, node)
            case nodes.Map(parallel=True):
                self.unit.run_on_threads(self, node)
            case nodes.Map() if vector_loops.suits(node, self.unit):
                vector_loops.emit(self, node)
            case nodes.Counted() if strips := interrupts.in_strips(node, self.unit.sdfg):
                self._nested(strips)
            case nodes.Counted():
                self.loop(node)
            case nodes.State():
                self.body(node.body)
            case nodes.While():
                out.enter(top := out.label("while"))
                with values.scope():
                    self._trip(interrupts.unrolled(node))
                out.jump(top)
            case nodes.Branch():
                then, otherwise, after = out.label("then"), out.label("else"), out.label("after")
                out.do(f"br i1 {values.expr(node.condition).parts[0]}, label %{then}, label %{otherwise}")
                for label, arm in ((then, node.then), (otherwise, node.otherwise)):
                    out.start(label)
                    self._nested(arm)
                    out.do(f"br label %{after}")
                out.start(after)
            case nodes.Block():
                end = self._labels[node.label] = out.label("end")
                self._nested(node.body)
                out.enter(end)
            case nodes.Break():
                out.jump(self._labels[node.label])
            case nodes.Return():
                self.give(node)
            case nodes.Alloc():
                self._allocate(node)
            case nodes.Bind():
                self._bind(node)
            case nodes.Free():
                self.release(owner := values.storage[node.container].owner)
                out.do(f"store ptr null, ptr {owner}")
            case nodes.Callback():
                self.unit.call_python(self, node)
            case nodes.NestedSDFG():
                self.unit.call_nested(self, node)
            case LibraryNode():
                self._call(node)
            case _:
                raise InvalidSDFG(f"unknown node {type(node).__name__}")

    def _note_visible_store(self, node: nodes.Node) -> None:
        if self.stored_flag and not self._groups and self.unit.aliases.written_arguments((node,)):
            self.out.do(f"store i64 1, ptr {self.stored_flag}")

    def loop(self, node: nodes.Counted, hints: Sequence[str] = ()) -> None:
        """`hints` are metadata for LLVM's loop passes."""
        unit, groups, hints = self.unit, self._groups, list(hints)
        if not (node.extent.is_constant and node.extent.offset <= 32):
            hints += unrolling.hints(node)
        if (marked := unit.marked_loops) is not None:
            hints.append(f'!{{!"sdfgjit.loop", i64 {len(marked)}}}')
            marked.append(node)
        if is_independent := has_independent_accesses(node, unit.sdfg.data, unit.dependences):
            self._groups = [*groups, unit.module.metadata("distinct !{}")]
            hints.append(f'!{{!"llvm.loop.parallel_accesses", {self._groups[-1]}}}')
        with self.trips(node.symbol, node.start, node.stop, hints):
            if is_independent:
                members = unit.module.metadata(f"!{{{', '.join(self._groups)}}}")
                self.values.access_groups = f", !llvm.access.group {members}"
                early = reads_of_swapped_buffers(node, unit.dependences)
                self.values.preloaded = {memlet: self.values.load(memlet) for memlet in early}
            self._trip(node)
        self._groups = groups

    @contextmanager
    def trips(self, symbol: str, start: Index, stop: Index, hints: Sequence[str]) -> Iterator[None]:
        """Around the code of one trip of a loop."""
        out, values = self.out, self.values
        first, end = values.index(start, "nsw"), values.index(stop, "nsw")
        before, top, latch, after = (out.label(hint) for hint in ("before", "loop", "latch", "after"))
        out.enter(before)
        out.do(f"br i1 {out.value(f'icmp slt i64 {first}, {end}')}, label %{top}, label %{after}")
        out.start(top)
        counter = values.symbols[symbol] = out.value(f"phi i64 [{first}, %{before}], [%{latch}.next, %{latch}]")
        with values.scope():
            yield
        out.enter(latch)
        out.do(f"%{latch}.next = add nsw i64 {counter}, 1")
        loop = self.unit.module.metadata(f"distinct !{{{', '.join(['!self', *hints])}}}")
        again = out.value(f"icmp slt i64 %{latch}.next, {end}")
        out.do(f"br i1 {again}, label %{top}, label %{after}, !llvm.loop {loop}")
        out.start(after)

    def fail(self, failure: nodes.Failure, node: nodes.Node | None, exception: str | None = None) -> None:
        out, status, is_first = self.out, self.unit.status_of(failure, node), "true"
        if self.is_task:  # Only the first task to fail reports.
            swap = out.value(f"cmpxchg ptr {self.shared_status}, i64 0, i64 {status} monotonic monotonic")
            is_first = out.value(f"extractvalue {{i64, i1}} {swap}, 1")
        with out.when(is_first), self.values.scope():
            self._write_outputs(failure.values)
            if exception:
                out.do(f"store ptr {exception}, ptr {self.values.word(self.outputs, 1)}")
        self.leave(status)

    def _write_outputs(self, results: tuple[Expr | Memlet, ...]) -> None:
        out, values, position = self.out, self.values, 1
        for result in results:
            if isinstance(result, Expr):
                values.store_to(values.word(self.outputs, position), values.expr(result))
            else:
                owner = self.write_window(result, values.word(self.outputs, position))
                out.do(f"call void @sdfgjit_retain(ptr {owner})")
            position += abi.words(result)

    def write_window(self, memlet: Memlet, place: str) -> str:
        """Describe an array in the words at `place`, and give its owner."""
        out, values, storage = self.out, self.values, self.values.storage[memlet.container]
        owner = out.value(f"load ptr, ptr {storage.owner}")
        strides = (stride * storage.data.dtype.itemsize for stride in memlet.strides(storage.data.strides))
        words = [f"ptr {owner}", f"ptr {values.address(memlet.first(), '')}"]
        words += [f"i64 {values.index(index)}" for index in (*memlet.shape, *strides)]
        for position, word in enumerate(words):
            out.do(f"store {word}, ptr {values.word(place, position)}")
        return owner

    def _allocate(self, node: nodes.Alloc) -> None:
        out, data = self.out, node.data
        is_on_stack = data.storage is descriptors.Storage.STACK
        storage = self.declare(node.container, data, owns=not is_on_stack)
        if is_on_stack:
            stack_bytes = product(data.shape).offset * data.dtype.itemsize
            self.unit.module.stack_array_bytes += stack_bytes
            buffer = out.slot(f"[{stack_bytes} x i8]", align=64)
        else:
            size = str(data.dtype.itemsize)
            for extent in data.shape:
                size = out.value(
                    f"call i64 @llvm.smul.fix.sat.i64(i64 {size}, i64 {self.values.index(maximum(extent, 0))}, i32 0)"
                )
            old = out.value(f"load ptr, ptr {storage.owner}")
            if node.container in self.unit.carried:
                # A reference still holds the last buffer, but is done with the one before.
                self._owners.append(spare := out.slot("ptr", "null"))
                old, last = out.value(f"load ptr, ptr {spare}"), old
                out.do(f"store ptr {last}, ptr {spare}")
            if isinstance(node, zeros.AllocForZeros):
                buffer = zeros.allocate(self, node, old, size)
            else:
                buffer = out.value(f"call ptr @sdfgjit_allocate(ptr {old}, i64 {size})")
            out.do(f"store ptr {buffer}, ptr {storage.owner}")
            self.require(out.value(f"icmp ne ptr {buffer}, null"), OUT_OF_MEMORY, node)
        out.do(f"store ptr {buffer}, ptr {storage.slots[0]}")

    def _bind(self, node: nodes.Bind) -> None:
        out, name = self.out, node.source.container
        source = self.values.storage.get(name) or self.declare(name, self.unit.sdfg.data[name], owns=True)
        pointer, owner = self.values.address(node.source, ""), out.value(f"load ptr, ptr {source.owner}")
        storage = self.declare(node.container, node.data, owns=True)
        out.do(f"call void @sdfgjit_retain(ptr {owner})")
        self.release(storage.owner)
        out.do(f"store ptr {owner}, ptr {storage.owner}")
        out.do(f"store ptr {pointer}, ptr {storage.slots[0]}")

    def release(self, owner: str, flags: str = "") -> None:
        self.out.do(f"call void @sdfgjit_release(ptr {self.out.value(f'load {flags} ptr, ptr {owner}')})")

    def _call(self, node: LibraryNode) -> None:
        found = node.routine({name: storage.data for name, storage in self.values.storage.items()})
        if found is None:
            raise InvalidSDFG(f"{type(node).__name__} has no routine for these operands, and was not expanded")
        name, arguments = found[1]
        pointers = ", ".join(f"ptr {self._by_address(argument)}" for argument in arguments)
        self.unit.routines.add(name)
        self.unit.module.declare(
            f"declare void @{abi.ROUTINE_PREFIX}{name}({', '.join(['ptr'] * len(arguments))}) nounwind"
        )
        self.out.do(f"call void @{abi.ROUTINE_PREFIX}{name}({pointers})")

    def _by_address(self, argument: str | Index | Expr | Memlet) -> str:
        if isinstance(argument, Memlet):
            return self.values.address(argument, "")
        if isinstance(argument, str):
            return self.out.slot("i8", str(ord(argument)))
        if isinstance(argument, Index):
            value = Value(np.dtype(np.int32), (self.out.value(f"trunc i64 {self.values.index(argument)} to i32"),))
        else:
            value = self.values.expr(argument)
        self.values.store_to(slot := self.out.slot("[2 x double]"), value)
        return slot
