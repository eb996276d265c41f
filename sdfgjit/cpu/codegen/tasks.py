"""Maps on threads: a body becomes a function of its own, and what that uses travels in a context."""

from collections.abc import Iterator
from contextlib import contextmanager

from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen import contexts
from sdfgjit.cpu.codegen.contexts import Context
from sdfgjit.cpu.codegen.function import Function, Unit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Check, Failure, Map, Node, Raise
from sdfgjit.ir.sdfg import THREADS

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
        self.shared_status = "%context"

    def may_report(self, status: int) -> str:
        swap = self.out.value(f"cmpxchg ptr %context, i64 0, i64 {status} monotonic monotonic")
        return self.out.value(f"extractvalue {{i64, i1}} {swap}, 1")

    def fail(self, failure: Failure, node: Node | None) -> None:
        if not isinstance(node, (Check, Raise)):
            super().fail(failure, node)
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
def on_threads(caller: Function, node: Map, received: Context | None = None) -> Iterator[Function]:
    """The function for one chunk of a parallel map, whose body the block has to write. The caller then runs them.

    A caller that is nothing but this map hands on the context that it has `received`.
    """
    out, values, unit = caller.out, caller.values, caller.unit
    name = f"@task{len(unit.module.definitions)}"
    failures = [each.failure for each in walk(node.body) if isinstance(each, (Check, Raise))]
    # Chunks whose stores Python can see, as in a scatter, each go on up to their own failure.
    task = _Task(unit, name, gives_way=bool(failures) and not unit.are_stores_exposed(node))
    layout, context = (received, "%context") if received else _sent(caller, node)
    out.do(f"store i64 0, ptr {values.word(context, contexts.STATUS)}")
    out.do(f"store ptr {caller.outputs}, ptr {values.word(context, contexts.OUTPUTS)}")
    task.outputs = task.out.read("ptr", task.values.word("%context", contexts.OUTPUTS))
    layout.receive(task, "%context")
    task.values.symbols[node.symbol] = task.out.value(f"add nsw i64 {task.values.index(node.start)}, %chunk")
    if failures:
        value_words = abi.SCALAR_WORDS * max(len(failure.values) for failure in failures)
        record = out.slot(f"[{_VALUES + value_words} x i64]")
        out.do(f"store i64 {_NO_CHUNK}, ptr {record}")
        out.do(f"store ptr {record}, ptr {values.word(context, contexts.FAILURE_RECORD)}")
        task.record = task.out.read("ptr", task.values.word("%context", contexts.FAILURE_RECORD))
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
        _leave_if_failed(caller, record, value_words)


def _sent(caller: Function, node: Map) -> tuple[Context, str]:
    """A new context with the caller's values for a map, and its address."""
    storage = caller.values.storage
    containers = {name: storage[name].data for name in sorted(node.touches & storage.keys() - allocated_in(node.body))}
    layout = Context(contexts.free_symbols(node, containers), containers)
    context = layout.slot(caller)
    layout.send(caller, context)
    return layout, context


def _leave_if_failed(caller: Function, record: str, value_words: int) -> None:
    """Pass on the failure that the tasks have recorded, if there is one."""
    out, values = caller.out, caller.values
    lowest = out.read("i64", record)
    with out.when(out.value(f"icmp ne i64 {lowest}, {_NO_CHUNK}"), is_rare=True):
        for position in range(value_words):
            word = out.read("i64", values.word(record, _VALUES + position))
            out.do(f"store i64 {word}, ptr {values.word(caller.outputs, 1 + position)}")
        caller.leave(out.read("i64", values.word(record, _STATUS)))
