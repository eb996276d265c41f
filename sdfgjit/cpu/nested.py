"""The functions of an SDFG, and the calls to them. A result takes two words of the program's outputs.

A function returns its status, and what is left of the budget for polls. One that finds too little stack calls itself
again on a further segment, so only Python's recursion limit bounds the depth.
"""

from dataclasses import replace

from sdfgjit.cpu import interrupts, stack
from sdfgjit.cpu.scalar import Value, literal, register_type
from sdfgjit.cpu.statements import Function, Unit
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import NestedSDFG, Return, State
from sdfgjit.ir.sdfg import THREADS

_RESULT = "{i64, i64}"
# Which containers overlap is known within one call, so LLVM must not merge two calls.
_KEPT_APART = 'noinline "disable-tail-calls"="true"'


class _Callee(Function):
    def give(self, node: Return) -> None:
        for position, result in enumerate(node.values):
            word = self.values.word(self.outputs, 1 + 2 * position)
            if isinstance(result, Expr):
                self.out.do(f"store [2 x i64] zeroinitializer, ptr {word}")
                self.values.store_to(word, self.values.expr(result))
            else:
                address, owner = _pointers(self, result)
                self.out.do(f"call void @sdfgjit_retain(ptr {owner})")
                self.out.do(f"store ptr {owner}, ptr {word}")
                self.out.do(f"store ptr {address}, ptr {self.values.word(word, 1)}")
        self.leave(0)


def define_function(unit: Unit, name: str) -> None:
    sdfg, symbol = unit.functions[name], _symbol(unit, name)
    listed = ["ptr %floor", "i64 %budget", "ptr %outputs", "ptr %stored", "ptr %objects", "i64 %threads"]
    parts: dict[str, list[str]] = {}
    for argument, data in sdfg.arguments.items():
        types = (
            [register_type(data.dtype)] * len(literal(0, data.dtype).parts) if isinstance(data, Scalar) else ["ptr"] * 2
        )
        parts[argument] = [f"%a{len(listed) + k}" for k in range(len(types))]
        listed += map("{} {}".format, types, parts[argument])
    header = f"define internal fastcc {_RESULT} {symbol}({', '.join(listed)}) {_KEPT_APART}"
    callee = _Callee(replace(unit, sdfg=sdfg), header)
    callee.stored_flag, callee.argument_objects, callee.stack_floor = "%stored", "%objects", "%floor"
    out, values = callee.out, callee.values
    with out.when(out.value(f"icmp ule ptr {stack.top(out)}, %floor"), is_rare=True):
        moved = out.value(f"call fastcc {_RESULT} {symbol}.move({', '.join(listed[1:])})")
        out.do(f"ret {_RESULT} {moved}")
        out.start(out.label("unreachable"))
    out.do(f"store i64 %budget, ptr {callee.budget}")
    callee.repeats = True
    values.symbols[THREADS] = "%threads"
    for argument, data in sdfg.arguments.items():
        if isinstance(data, Scalar):
            values.store(Memlet.element(argument), Value(data.dtype, tuple(parts[argument])))
        else:
            storage = callee.declare(argument, data)
            for part, slot in zip(parts[argument], (storage.slots[0], storage.owner), strict=True):
                out.do(f"store ptr {part}, ptr {slot}")
    values.symbols |= {own: parts[parameter.argument][0] for own, parameter in sdfg.parameters.items()}
    interrupts.poll(callee, State(sdfg.body))
    callee.body(sdfg.body)
    callee.release_all()
    _give_result(out, out.value(f"load i64, ptr {callee.status}"), out.value(f"load i64, ptr {callee.budget}"))
    _define_move(unit, symbol, listed[1:])


def _define_move(unit: Unit, symbol: str, parameters: list[str]) -> None:
    """Defines `<symbol>.move`, which takes the arguments to a new segment of stack in a record, the budget first."""
    types = [parameter.split()[0] for parameter in parameters]
    record_type = f"{{{', '.join(types)}}}"

    def fields(out: FunctionWriter, record: str) -> list[str]:
        return [out.value(f"getelementptr {record_type}, ptr {record}, i32 0, i32 {k}") for k in range(len(types))]

    header = f"define internal fastcc {_RESULT} {symbol}.move({', '.join(parameters)}) cold noinline"
    out = FunctionWriter(unit.module, f"{header} {unit.attributes}")
    record = out.slot(record_type)
    for parameter, field in zip(parameters, fields(out, record), strict=True):
        out.do(f"store {parameter}, ptr {field}")
    status = stack.call_on_segment(out, unit, f"{symbol}.arrive", record)
    _give_result(out, status, out.value(f"load i64, ptr {record}"))

    header = f"define internal i64 {symbol}.arrive(ptr %record, ptr %unused)"
    out = FunctionWriter(unit.module, f"{header} {unit.attributes}")
    operands = [f"ptr {stack.floor(out)}"]
    for type_, field in zip(types, fields(out, "%record"), strict=True):
        operands.append(f"{type_} {out.value(f'load {type_}, ptr {field}')}")
    out.do(f"ret i64 {_call(out, symbol, operands, '%record')}")
    out.finish()


def _give_result(out: FunctionWriter, status: str, budget: str) -> None:
    half = out.value(f"insertvalue {_RESULT} poison, i64 {status}, 0")
    out.do(f"ret {_RESULT} {out.value(f'insertvalue {_RESULT} {half}, i64 {budget}, 1')}")
    out.finish()


def _call(out: FunctionWriter, symbol: str, operands: list[str], budget_slot: str) -> str:
    """Gives the status."""
    result = out.value(f"call fastcc {_RESULT} {symbol}({', '.join(operands)})")
    out.do(f"store i64 {out.value(f'extractvalue {_RESULT} {result}, 1')}, ptr {budget_slot}")
    return out.value(f"extractvalue {_RESULT} {result}, 0")


def call_nested(caller: Function, node: NestedSDFG) -> None:
    out, values, unit = caller.out, caller.values, caller.unit
    operands = [f"ptr {caller.stack_floor or stack.floor(out)}", f"i64 {out.value(f'load i64, ptr {caller.budget}')}"]
    operands += [f"ptr {each}" for each in (caller.outputs, caller.stored_flag, caller.argument_objects)]
    operands.append(f"i64 {values.symbols[THREADS]}")
    for argument, data in zip(node.arguments, unit.functions[node.callee].arguments.values(), strict=True):
        if isinstance(argument, Memlet):
            operands += [f"ptr {each}" for each in _pointers(caller, argument)]
        elif isinstance(data, Scalar):
            operands += [f"{register_type(data.dtype)} {part}" for part in values.expr(argument).parts]
        else:
            operands += ["ptr null"] * 2
    status = _call(out, _symbol(unit, node.callee), operands, caller.budget)
    with out.when(out.value(f"icmp ne i64 {status}, 0")):
        caller.leave(status)
    for position, (name, data) in enumerate(node.results):
        word = values.word(caller.outputs, 1 + 2 * position)
        if isinstance(data, Scalar):
            values.store(Memlet.element(name), values.load_from(word, data.dtype))
        else:
            storage = caller.declare(name, data, owns=True)
            caller.release(storage.owner)
            for k, slot in enumerate((storage.owner, storage.slots[0])):
                out.do(f"store ptr {out.value(f'load ptr, ptr {values.word(word, k)}')}, ptr {slot}")


def _symbol(unit: Unit, name: str) -> str:
    return f"@function{list(unit.functions).index(name)}"


def _pointers(function: Function, memlet: Memlet) -> tuple[str, str]:
    """The first element, and the owner of its buffer."""
    owner = function.values.storage[memlet.container].owner
    return function.values.address(memlet.first(), ""), function.out.value(f"load ptr, ptr {owner}")
