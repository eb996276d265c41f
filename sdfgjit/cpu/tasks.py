"""A map on threads: its body becomes a function of its own, and what that uses travels in a context."""

from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.cpu import abi
from sdfgjit.cpu.statements import Function
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Map
from sdfgjit.ir.sdfg import THREADS

# The context starts with the status and the address of the outputs.
_HEADER_WORDS = 2


def run_on_threads(caller: Function, node: Map) -> None:
    out, values, unit = caller.out, caller.values, caller.unit
    name = f"@task{len(unit.module.definitions)}"
    task = Function(unit, f"define internal void {name}(ptr %context, i64 %chunk) noinline", is_task=True)
    containers = sorted((node.reads | node.writes) & values.storage.keys() - allocated_in(node.body))
    used = node.symbols.union(*(values.storage[container].data.symbols for container in containers))
    symbols = sorted(used - node.defines)
    context = out.slot(f"[{_HEADER_WORDS + len(symbols) + abi.SCALAR_WORDS * len(containers)} x i64]")

    def send(position: int, type_: str, value: str) -> str:
        out.do(f"store {type_} {value}, ptr {values.word(context, position)}")
        return task.out.value(f"load {type_}, ptr {task.values.word('%context', position)}")

    out.do(f"store i64 0, ptr {context}")
    task.shared_status, task.outputs = "%context", send(1, "ptr", caller.outputs)
    for position, symbol in enumerate(symbols, _HEADER_WORDS):
        task.values.symbols[symbol] = send(position, "i64", values.symbols[symbol])
    for number, container in enumerate(containers):
        position, storage = _HEADER_WORDS + len(symbols) + abi.SCALAR_WORDS * number, values.storage[container]
        if isinstance(storage.data, Scalar):
            memlet = Memlet.element(container)
            values.store_to(values.word(context, position), values.load(memlet))
            task.values.store(memlet, task.values.load_from(task.values.word("%context", position), storage.data.dtype))
        else:
            pointer = send(position, "ptr", out.value(f"load ptr, ptr {storage.slots[0]}"))
            task.out.do(f"store ptr {pointer}, ptr {task.declare(container, storage.data).slots[0]}")
    task.values.symbols[node.symbol] = task.out.value(f"add nsw i64 {task.values.index(node.start)}, %chunk")
    task.body(node.body)
    task.release_all()
    task.out.do("ret void")
    task.out.finish()

    chunks = values.index(node.extent)
    with out.when(out.value(f"icmp eq i64 {chunks}, 1")):
        out.do(f"call void {name}(ptr {context}, i64 0)")
    with out.when(out.value(f"icmp sgt i64 {chunks}, 1")):
        out.do(f"call void @sdfgjit_parallel(ptr {name}, ptr {context}, i64 {chunks}, i64 {values.symbols[THREADS]})")
    status = out.value(f"load i64, ptr {context}")
    with out.when(out.value(f"icmp ne i64 {status}, 0")):
        caller.leave(status)
