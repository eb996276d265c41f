"""The functions of an SDFG, and the calls to them. A result takes two words of the program's outputs.

A function returns its status, and what is left of the budget for polls. One that finds the budget spent, or too little
stack, sees to that out of line and calls itself again. So only Python's recursion limit bounds the depth.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.cpu.codegen import gil, interrupts, stack
from sdfgjit.cpu.codegen.function import INTERRUPTED_STATUS, Function, Unit
from sdfgjit.cpu.scalar import Value, literal, register_type
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import NestedSDFG
from sdfgjit.ir.sdfg import THREADS

_RESULT = "{i64, i64}"
# What all the calls on one stack have in common is in a record, which leaves the registers to their own arguments.
_FLOOR, _STORED_FLAG, _ARGUMENT_OBJECTS, _THREADS, _GIL = range(5)
_CALL_RECORD = "[5 x i64]"
# Which containers overlap is known within one call, so LLVM must not merge two calls.
_KEPT_APART = 'noinline "disable-tail-calls"="true"'


@contextmanager
def defining(unit: Unit, name: str) -> Iterator[Function]:
    """The LLVM function for one of the SDFG's `functions`. The block has to write its body."""
    sdfg, symbol = unit.functions[name], _symbol(unit, name)
    listed = ["i64 %budget", "ptr %common", "ptr %outputs"]
    parts: dict[str, list[str]] = {}
    for argument, data in sdfg.arguments.items():
        types = ["ptr", "ptr"]
        if isinstance(data, Scalar):
            types = [register_type(data.dtype) for _ in literal(0, data.dtype).parts]
        parts[argument] = [f"%a{len(listed) + k}" for k in range(len(types))]
        listed += map("{} {}".format, types, parts[argument])
    header = f"define internal fastcc {_RESULT} {symbol}({', '.join(listed)}) {_KEPT_APART}"
    callee = Function(replace(unit, sdfg=sdfg), header)
    out, values = callee.out, callee.values

    def common(type_: str, position: int) -> str:
        return out.value(f"load {type_}, ptr {values.word('%common', position)}")

    out.do(f"store i64 %budget, ptr {callee.budget}")
    callee.gil = common("ptr", _GIL) if unit.keeps_gil else ""
    is_low = out.value(f"icmp ule ptr {stack.top(out)}, {common('ptr', _FLOOR)}")
    with out.when(out.value(f"or i1 {is_low}, {interrupts.pay_for(callee, sdfg.body)}"), is_rare=True):
        gil.share(callee, INTERRUPTED_STATUS)
        resumed = out.value(f"call fastcc {_RESULT} {symbol}.pause({', '.join(listed[1:])})")
        out.do(f"ret {_RESULT} {resumed}")
        out.start(out.label("unreachable"))
    callee.repeats, callee.is_nested, callee.call_record = True, True, "%common"
    callee.stored_flag, callee.argument_objects = common("ptr", _STORED_FLAG), common("ptr", _ARGUMENT_OBJECTS)
    values.symbols[THREADS] = common("i64", _THREADS)
    for argument, data in sdfg.arguments.items():
        if isinstance(data, Scalar):
            values.store(Memlet.element(argument), Value(data.dtype, tuple(parts[argument])))
        else:
            storage = callee.declare(argument, data)
            for part, slot in zip(parts[argument], (storage.slots[0], storage.owner), strict=True):
                out.do(f"store ptr {part}, ptr {slot}")
    values.symbols |= {own: parts[parameter.argument][0] for own, parameter in sdfg.parameters.items()}
    yield callee
    callee.release_all()
    _give_result(out, out.read("i64", callee.status), out.read("i64", callee.budget))
    out.finish()
    _define_pause(unit, symbol, listed[1:])
    _define_resume(unit, symbol, listed[1:])


def _define_pause(unit: Unit, symbol: str, parameters: list[str]) -> None:
    """Define `<symbol>.pause`, which polls, and has `<symbol>.resume` called with enough stack and a new budget."""
    header = f"define internal fastcc {_RESULT} {symbol}.pause({', '.join(parameters)}) cold noinline"
    out = FunctionWriter(unit.module, f"{header} {unit.attributes}")
    exception = out.value("call ptr @sdfgjit_poll()")
    with out.when(out.value(f"icmp ne ptr {exception}, null")):
        out.do(f"store ptr {exception}, ptr {out.value('getelementptr i64, ptr %outputs, i64 1')}")
        _give_result(out, str(INTERRUPTED_STATUS), "0")
        out.start(out.label("unreachable"))
    arguments, budget = out.slot(_record_of(parameters)), out.slot("i64", str(tuning.POLL_BUDGET))
    for parameter, field in zip(parameters, _fields(out, arguments, parameters), strict=True):
        out.do(f"store {parameter}, ptr {field}")
    status = stack.call_with_enough(out, unit, f"{symbol}.resume", arguments, budget)
    _give_result(out, status, out.read("i64", budget))
    out.finish()


def _define_resume(unit: Unit, symbol: str, parameters: list[str]) -> None:
    """Define `<symbol>.resume`, which makes the call with the floor of the present stack in its record."""
    header = f"define internal i64 {symbol}.resume(ptr %arguments, ptr %budget)"
    out = FunctionWriter(unit.module, f"{header} {unit.attributes}")
    types = (parameter.split()[0] for parameter in parameters)
    fields = zip(types, _fields(out, "%arguments", parameters), strict=True)
    outer, *operands = (f"{type_} {out.read(type_, field)}" for type_, field in fields)
    common = out.slot(_CALL_RECORD)
    out.do(f"store {_CALL_RECORD} {out.value(f'load {_CALL_RECORD}, {outer}')}, ptr {common}")
    out.do(f"store ptr {stack.floor(out)}, ptr {common}")
    out.do(f"ret i64 {_call(out, symbol, '%budget', [f'ptr {common}', *operands])}")
    out.finish()


def _record_of(parameters: list[str]) -> str:
    """The type of a structure with a field for each parameter."""
    return f"{{{', '.join(parameter.split()[0] for parameter in parameters)}}}"


def _fields(out: FunctionWriter, record: str, parameters: list[str]) -> list[str]:
    step = f"getelementptr {_record_of(parameters)}, ptr {record}, i32 0"
    return [out.value(f"{step}, i32 {position}") for position in range(len(parameters))]


def _give_result(out: FunctionWriter, status: str, budget: str) -> None:
    half = out.value(f"insertvalue {_RESULT} poison, i64 {status}, 0")
    out.do(f"ret {_RESULT} {out.value(f'insertvalue {_RESULT} {half}, i64 {budget}, 1')}")


def _call_record(caller: Function) -> str:
    """The record for a call from outside the recursion."""
    record, threads = caller.out.slot(_CALL_RECORD), caller.values.symbols[THREADS]
    pointers = stack.floor(caller.out), caller.stored_flag, caller.argument_objects
    caller.values.store_words(
        record, [*(f"ptr {each}" for each in pointers), f"i64 {threads}", f"ptr {caller.gil or 'null'}"]
    )
    return record


def _call(out: FunctionWriter, symbol: str, budget_slot: str, operands: list[str]) -> str:
    """Call a function with the budget in a slot, and store what is left there. Returns the status."""
    budget = out.read("i64", budget_slot)
    result = out.value(f"call fastcc {_RESULT} {symbol}(i64 {budget}, {', '.join(operands)})")
    out.do(f"store i64 {out.value(f'extractvalue {_RESULT} {result}, 1')}, ptr {budget_slot}")
    return out.value(f"extractvalue {_RESULT} {result}, 0")


def call_nested(caller: Function, node: NestedSDFG) -> None:
    """Write the call of one of the SDFG's `functions`, and take its results."""
    out, values, unit = caller.out, caller.values, caller.unit
    if node.callee not in unit.called:
        unit.called.append(node.callee)
    operands = [f"ptr {caller.call_record or _call_record(caller)}", f"ptr {caller.outputs}"]
    for argument, data in zip(node.arguments, unit.functions[node.callee].arguments.values(), strict=True):
        if isinstance(argument, Memlet):
            operands += [f"ptr {each}" for each in caller.pointers(argument)]
        elif isinstance(data, Scalar):
            operands += [f"{register_type(data.dtype)} {part}" for part in values.expr(argument).parts]
        else:
            operands += ["ptr null"] * 2
    caller.leave_unless_zero(_call(out, _symbol(unit, node.callee), caller.budget, operands))
    for position, (name, data) in enumerate(node.results):
        word = values.word(caller.outputs, 1 + 2 * position)
        if isinstance(data, Scalar):
            values.store(Memlet.element(name), values.load_from(word, data.dtype))
        else:
            caller.point(name, data, out.read("ptr", values.word(word, 1)), out.read("ptr", word))


def _symbol(unit: Unit, name: str) -> str:
    return f"@function{list(unit.functions).index(name)}"
