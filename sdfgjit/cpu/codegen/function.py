"""The state of the LLVM module and of each function that is being written, apart from any kind of node."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

from sdfgjit.analysis import tuning
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.values import Storage, Values
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.scalar import ScalarLowering
from sdfgjit.cpu.writer import FunctionWriter, ModuleWriter
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data, Reference
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Counted, Failure, Loop, Node, Outcome, Return, While
from sdfgjit.ir.sdfg import SDFG

# A signal's handler has raised. It is the first failure of every program.
INTERRUPTED, INTERRUPTED_STATUS = Failure(KeyboardInterrupt, "", (), Outcome.PROPAGATE), -1


@dataclass
class Unit:
    """What the functions of one module share. `sdfg` is the program, or the one of its `functions` being written."""

    sdfg: SDFG
    scalars: ScalarLowering
    machine: Machine
    functions: Mapping[str, SDFG]
    module: ModuleWriter = field(default_factory=ModuleWriter)
    # What each negative status means: the first stands for -1.
    failures: list[tuple[Failure, Node | None]] = field(default_factory=lambda: [(INTERRUPTED, None)])
    # What the loader has to supply: BLAS and LAPACK, Python's C API, and by symbol, objects and other native code.
    routines: set[str] = field(default_factory=set)
    python_functions: set[str] = field(default_factory=set)
    objects: dict[str, Any] = field(default_factory=dict)
    native_functions: dict[str, Any] = field(default_factory=dict)
    # The SDFG's `functions` that the module calls, and so has to define.
    called: list[str] = field(default_factory=list)
    # If given, each loop's metadata has a position in here, where the node that it comes from is.
    marked_loops: list[Counted] | None = None
    # Whether the program holds the GIL between its operations on objects; see `gil.py`.
    keeps_gil: bool = False

    def __post_init__(self) -> None:
        self.dependences = Dependences(self.sdfg)
        self.aliases = self.dependences.aliases
        loops = (node for node in walk(self.sdfg.body) if isinstance(node, (Loop, While)))
        # The arrays that a loop hands on to its next trip.
        self.carried = {bind.source.container for loop in loops for bind in loop.handovers}
        bits = self.machine.vector_bits
        self.attributes = f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
        self._representatives = self.aliases.classes()
        self._start_alias_classes()

    def _start_alias_classes(self) -> None:
        self._root = self.module.metadata("distinct !{!self}")
        self._classes: dict[str, str] = {}

    def sibling(self, scalars: ScalarLowering) -> Self:
        """The unit for another module of the same program. The two share their failures and their Python objects."""
        other = copy(self)
        other.scalars, other.module = scalars, ModuleWriter()
        other.routines, other.python_functions, other.called = set(), set(), []
        other._start_alias_classes()
        return other

    def has_effect(self, node: Node) -> bool:
        """Whether the node may store to one of the program's arguments. A function's transient reference is none."""
        written = (self.sdfg.data[name] for name in self.aliases.written_arguments((node,)))
        return not all(isinstance(data, Reference) and data.transient for data in written)

    def are_stores_exposed(self, node: Node) -> bool:
        """Whether Python may see, after an exception, what the node has stored."""
        return self.aliases.are_exposed(node.writes)

    def status_of(self, failure: Failure, node: Node | None = None) -> int:
        """A new status, with which the program reports this failure."""
        self.failures.append((failure, node))
        return -len(self.failures)

    def object(self, value: Any) -> str:
        """The address of a Python object, which has to outlive the code."""
        name = f"sdfgjit.object{len(self.objects)}"
        self.objects[name] = value
        self.module.declare(f"@{name} = external global i8")
        return f"@{name}"

    def native_symbol(self, function: Any) -> str:
        """The name under which the code imports a function that has an `address`."""
        known = (name for name, each in self.native_functions.items() if each is function)
        name = next(known, f"sdfgjit.native{len(self.native_functions)}")
        self.native_functions[name] = function
        return name

    def alias_class(self, container: str) -> str:
        """The metadata that tells LLVM, as a type of its own, that a container overlaps no other outside its class."""
        name = self._representatives.get(container, container)
        if name not in self._classes:
            kind = self.module.metadata(f'!{{!"class {len(self._classes)}", {self._root}, i64 0}}')
            self._classes[name] = ", !tbaa " + self.module.metadata(f"!{{{kind}, {kind}, i64 0}}")
        return self._classes[name]


class Function:
    """One LLVM function. Every path through it ends at the label `exit`, with the outcome in the slot `status`.

    Tasks are a subclass, since they differ in how they fail.
    """

    def __init__(self, unit: Unit, header: str) -> None:
        self.unit = unit
        self.out = FunctionWriter(unit.module, f"{header} {unit.attributes}")
        self.values = Values(self.out, unit.scalars)
        self.status = self.out.slot("i64", "0")
        self.outputs = "%outputs"
        # In a task, the address of the status that it shares with the others.
        self.shared_status = "null"
        # The address of the flag that says whether the call has had a visible effect. A task leaves that to its caller.
        self.stored_flag = ""
        # The address of the table of the arguments' Python objects.
        self.argument_objects = ""
        # Whether the code belongs to one of the SDFG's `functions`.
        self.is_nested = False
        # In one of the SDFG's `functions`, the address of what all the calls on its stack share.
        self.call_record = ""
        # The slots that hold a reference to a buffer, which the function lets go of at its exit.
        self.owners: list[str] = []
        # The work that may yet be done before the next poll for signals.
        self.budget = self.out.slot("i64", str(tuning.POLL_BUDGET))
        # Whether the code being written may run again before the function's caller can poll.
        self.repeats = False
        # If it keeps the GIL, the address of the word that says whether it has that now.
        self.gil = ""

    def start_without_gil(self) -> None:
        """Give the function its own record of the GIL, if the program keeps that."""
        self.gil = self.out.slot("i64", "0") if self.unit.keeps_gil else ""

    # Containers

    def declare(self, name: str, data: Data, owns: bool = False) -> Storage:
        """The slots of an array or reference, made at its first use. If it `owns` a buffer, the exit releases that."""
        if known := self.values.storage.get(name):
            slots, owner = known.slots, known.owner
        else:
            slots, owner = [self.out.slot("ptr", "null")], self.out.slot("ptr", "null")
        if owns and owner not in self.owners:
            self.owners.append(owner)
        self.values.storage[name] = Storage(data, slots, owner, self.unit.alias_class(name))
        return self.values.storage[name]

    def point(self, name: str, data: Data, address: str, owner: str) -> Storage:
        """Point a reference at an address. It takes over one count of `owner`, and lets go of its former buffer."""
        storage = self.declare(name, data, owns=True)
        self.release(storage.owner)
        self.out.do(f"store ptr {owner}, ptr {storage.owner}")
        self.out.do(f"store ptr {address}, ptr {storage.slots[0]}")
        return storage

    def pointers(self, memlet: Memlet) -> tuple[str, str]:
        """The address of a memlet's first element, and the owner of its buffer."""
        owner = self.values.storage[memlet.container].owner
        return self.values.address(memlet.first(), ""), self.out.read("ptr", owner)

    def release(self, owner: str, flags: str = "") -> None:
        """Let go of the buffer that a slot holds. `flags` are for the load."""
        self.out.do(f"call void @sdfgjit_release(ptr {self.out.read(f'{flags} ptr', owner)})")

    def write_window(self, memlet: Memlet, place: str) -> str:
        """Describe an array in the words at `place`, as `abi` says. Returns its owner."""
        values, data = self.values, self.values.storage[memlet.container].data
        address, owner = self.pointers(memlet)
        strides = (stride * data.dtype.itemsize for stride in memlet.strides(data.strides))
        sizes = [f"i64 {values.index(index)}" for index in (*memlet.shape, *strides)]
        values.store_words(place, [f"ptr {owner}", f"ptr {address}", *sizes])
        return owner

    def note_effect(self) -> None:
        """Record that the call can no longer be run again from its start."""
        if self.stored_flag:
            self.out.do(f"store i64 1, ptr {self.stored_flag}")

    # Control

    @contextmanager
    def trips(self, symbol: str, start: Index, stop: Index, hints: Sequence[str]) -> Iterator[None]:
        """A loop around the code that is written in the block. `hints` are metadata for LLVM's loop passes."""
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

    def leave(self, status: str | int) -> None:
        """Jump to the exit with a status."""
        self.out.do(f"store i64 {status}, ptr {self.status}")
        self.out.jump("exit")

    def leave_unless_zero(self, status: str) -> None:
        """Pass on the failure of other code, if it has had one."""
        with self.out.when(self.out.value(f"icmp ne i64 {status}, 0")):
            self.leave(status)

    def give(self, node: Return) -> None:
        """Return the node's values. If it `is_nested`, an array is its owner and its first element."""
        if not self.is_nested:
            self.write_outputs(node.values)
            self.leave(node.exit)
            return
        for position, result in enumerate(node.values):
            word = self.values.word(self.outputs, 1 + 2 * position)
            if isinstance(result, Expr):
                self.out.do(f"store [2 x i64] zeroinitializer, ptr {word}")
                self.values.store_to(word, self.values.expr(result))
            else:
                address, owner = self.pointers(result)
                self.out.do(f"call void @sdfgjit_retain(ptr {owner})")
                self.values.store_words(word, [f"ptr {owner}", f"ptr {address}"])
        self.leave(0)

    def require(self, condition: str, failure: Failure, node: Node | None = None) -> None:
        """Fail unless the condition holds."""
        fail, fine = self.out.label("fail"), self.out.label("fine")
        self.out.do(f'br i1 {condition}, label %{fine}, label %{fail}, !prof !{{!"branch_weights", i32 2000, i32 1}}')
        self.out.start(fail)
        with self.values.scope():
            self.fail(failure, node)
        self.out.enter(fine)

    def fail(self, failure: Failure, node: Node | None) -> None:
        """Leave with a failure."""
        status = self.unit.status_of(failure, node)
        with self.out.when(self.may_report(status)), self.values.scope():
            self.write_outputs(failure.values)
        self.leave(status)

    def write_outputs(self, results: tuple[Expr | Memlet, ...]) -> None:
        """Write the values of a return or a failure into the program's outputs."""
        position = 1
        for result in results:
            place = self.values.word(self.outputs, position)
            if isinstance(result, Expr):
                self.values.store_to(place, self.values.expr(result))
            else:
                self.out.do(f"call void @sdfgjit_retain(ptr {self.write_window(result, place)})")
            position += abi.words(result)

    def release_all(self) -> None:
        """Start the exit, which lets go of every buffer."""
        self.out.enter("exit")
        flags = "volatile" if len(self.owners) > tuning.OWNERS_MAX_IN_REGISTERS else ""
        for owner in self.owners:
            self.release(owner, flags)

    # What a task does because others run beside it

    def may_report(self, status: int) -> str:
        """The condition under which a failure may write the program's outputs."""
        return "true"

    def give_way(self) -> None:
        """In a loop that may be endless: leave if Python would have raised before it got here."""
