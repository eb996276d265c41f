"""Maps on threads: a body becomes a function of its own, and what that uses travels in a context."""

from collections.abc import Iterator
from contextlib import contextmanager

from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.function import Function, Unit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Check, Failure, Map, Node, Raise
from sdfgjit.ir.sdfg import THREADS

# The context starts with the status and the address of the outputs.
_HEADER_WORDS = 2
# The record of a failed check has the lowest chunk in which one failed, and from there on its status and values.
_STATUS, _VALUES = 1, 2
_NO_CHUNK = 2**63 - 1
# Whether no lower chunk has failed. The record is then locked, by a chunk of -1, until the caller stores its own.
_CLAIM = """define internal i1 @claim_failure(ptr %record, i64 %chunk) cold noinline nounwind {
entry:
  br label %look
look:
  %lowest = load atomic i64, ptr %record monotonic, align 8
  %is_locked = icmp eq i64 %lowest, -1
  br i1 %is_locked, label %look, label %compare
compare:
  %is_lower = icmp slt i64 %chunk, %lowest
  br i1 %is_lower, label %lock, label %done
lock:
  %swap = cmpxchg ptr %record, i64 %lowest, i64 -1 acquire monotonic
  %has_lock = extractvalue {i64, i1} %swap, 1
  br i1 %has_lock, label %done, label %look
done:
  ret i1 %is_lower
}"""


class _Task(Function):
    """One chunk. Of the checks that fail, that of the lowest chunk counts, whichever thread gets to one first."""

    def __init__(self, unit: Unit, name: str, gives_way: bool) -> None:
        super().__init__(unit, f"define internal void {name}(ptr %context, i64 %chunk) noinline")
        self.record, self._gives_way, self.repeats = "", gives_way, True

    def may_report(self, status: int) -> str:
        swap = self.out.value(f"cmpxchg ptr %context, i64 0, i64 {status} monotonic monotonic")
        return self.out.value(f"extractvalue {{i64, i1}} {swap}, 1")

    def follow_others(self) -> None:
        self.leave_unless_zero(self.out.value("load atomic i64, ptr %context monotonic, align 8"))

    def fail(self, failure: Failure, node: Node | None, exception: str | None = None) -> None:
        if not isinstance(node, (Check, Raise)):
            super().fail(failure, node, exception)
            return
        self.unit.module.declare(_CLAIM)
        out, values, status = self.out, self.values, self.unit.status_of(failure, node)
        with out.when(out.value(f"call i1 @claim_failure(ptr {self.record}, i64 %chunk)")), values.scope():
            out.do(f"store i64 {status}, ptr {values.word(self.record, _STATUS)}")
            for number, value in enumerate(failure.values):
                values.store_to(values.word(self.record, _VALUES + abi.SCALAR_WORDS * number), values.expr(value))
            out.do(f"store atomic i64 %chunk, ptr {self.record} release, align 8")
        self.leave(status)

    def give_way(self) -> None:
        if self._gives_way:
            lowest = self.out.value(f"load atomic i64, ptr {self.record} monotonic, align 8")
            with self.out.when(self.out.value(f"icmp ult i64 {lowest}, %chunk"), is_rare=True):
                self.out.jump("exit")


@contextmanager
def on_threads(caller: Function, node: Map) -> Iterator[Function]:
    """The function for one chunk of a parallel map, whose body the block has to write. The caller then runs them."""
    out, values, unit = caller.out, caller.values, caller.unit
    name = f"@task{len(unit.module.definitions)}"
    failures = [each.failure for each in walk(node.body) if isinstance(each, (Check, Raise))]
    # Chunks whose stores Python can see, as in a scatter, each go on up to their own failure.
    task = _Task(unit, name, gives_way=bool(failures) and not unit.aliases.are_exposed(node.writes))
    containers = sorted(node.touches & values.storage.keys() - allocated_in(node.body))
    used = node.symbols.union(*(values.storage[container].data.symbols for container in containers))
    symbols = sorted(used - node.defines)
    value_words = abi.SCALAR_WORDS * max((len(failure.values) for failure in failures), default=0)
    record_start = _HEADER_WORDS + len(symbols) + abi.SCALAR_WORDS * len(containers)
    context = out.slot(f"[{record_start + (_VALUES + value_words if failures else 0)} x i64]")

    def send(position: int, type_: str, value: str) -> str:
        """Pass one of the caller's values in a word of the context. Returns the task's name for it."""
        out.do(f"store {type_} {value}, ptr {values.word(context, position)}")
        return task.out.value(f"load {type_}, ptr {task.values.word('%context', position)}")

    out.do(f"store i64 0, ptr {context}")
    task.outputs = send(1, "ptr", caller.outputs)
    for position, symbol in enumerate(symbols, _HEADER_WORDS):
        task.values.symbols[symbol] = send(position, "i64", values.symbols[symbol])
    for number, container in enumerate(containers):
        position, storage = _HEADER_WORDS + len(symbols) + abi.SCALAR_WORDS * number, values.storage[container]
        if isinstance(storage.data, Scalar):
            memlet = Memlet.element(container)
            values.store_to(values.word(context, position), values.load(memlet))
            task.values.store(memlet, task.values.load_from(task.values.word("%context", position), storage.data.dtype))
        else:
            pointer = send(position, "ptr", out.read("ptr", storage.slots[0]))
            task.out.do(f"store ptr {pointer}, ptr {task.declare(container, storage.data).slots[0]}")
    task.values.symbols[node.symbol] = task.out.value(f"add nsw i64 {task.values.index(node.start)}, %chunk")
    if failures:
        out.do(f"store i64 {_NO_CHUNK}, ptr {values.word(context, record_start)}")
        task.record = task.values.word("%context", record_start)
    task.give_way()
    yield task
    task.release_all()
    task.out.do("ret void")
    task.out.finish()

    chunks = values.index(node.extent)
    with out.when(out.value(f"icmp eq i64 {chunks}, 1")):
        out.do(f"call void {name}(ptr {context}, i64 0)")
    with out.when(out.value(f"icmp sgt i64 {chunks}, 1")):
        out.do(f"call void @sdfgjit_parallel(ptr {name}, ptr {context}, i64 {chunks}, i64 {values.symbols[THREADS]})")
    caller.leave_unless_zero(out.read("i64", context))
    if failures:
        _leave_if_failed(caller, values.word(context, record_start), value_words)


def _leave_if_failed(caller: Function, record: str, value_words: int) -> None:
    """Pass on the failure that the tasks have recorded, if there is one."""
    out, values = caller.out, caller.values
    lowest = out.read("i64", record)
    with out.when(out.value(f"icmp ne i64 {lowest}, {_NO_CHUNK}"), is_rare=True):
        for position in range(value_words):
            word = out.read("i64", values.word(record, _VALUES + position))
            out.do(f"store i64 {word}, ptr {values.word(caller.outputs, 1 + position)}")
        caller.leave(out.read("i64", values.word(record, _STATUS)))
