"""The functions of an SDFG, and the calls to them. A result takes two words of the program's outputs."""

from dataclasses import replace

from sdfgjit.cpu.scalar import Value, literal, register_type
from sdfgjit.cpu.statements import Function, Unit
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Failure, NestedSDFG, Outcome, Return
from sdfgjit.ir.sdfg import THREADS

# Half of a thread's usual stack. Python's own calls use none, so it can go deeper.
_STACK_BYTES = 4 << 20
_TOO_DEEP = Failure(RecursionError, "the recursion is too deep for compiled code", (), Outcome.RERUN)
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
    sdfg = unit.functions[name]
    listed = ["ptr %outputs", "ptr %stored", "ptr %objects", "ptr %floor", "i64 %threads"]
    parts: dict[str, list[str]] = {}
    for argument, data in sdfg.arguments.items():
        types = (
            [register_type(data.dtype)] * len(literal(0, data.dtype).parts) if isinstance(data, Scalar) else ["ptr"] * 2
        )
        parts[argument] = [f"%a{len(listed) + k}" for k in range(len(types))]
        listed += map("{} {}".format, types, parts[argument])
    header = f"define internal fastcc i64 {_symbol(unit, name)}({', '.join(listed)}) {_KEPT_APART}"
    callee = _Callee(replace(unit, sdfg=sdfg), header)
    callee.stored_flag, callee.argument_objects, callee.stack_floor = "%stored", "%objects", "%floor"
    out, values = callee.out, callee.values
    values.symbols[THREADS] = "%threads"
    for argument, data in sdfg.arguments.items():
        if isinstance(data, Scalar):
            values.store(Memlet.element(argument), Value(data.dtype, tuple(parts[argument])))
        else:
            storage = callee.declare(argument, data)
            for part, slot in zip(parts[argument], (storage.slots[0], storage.owner), strict=True):
                out.do(f"store ptr {part}, ptr {slot}")
    values.symbols |= {symbol: parts[parameter.argument][0] for symbol, parameter in sdfg.parameters.items()}
    callee.require(out.value(f"icmp ugt ptr {_stack_top(callee)}, %floor"), _TOO_DEEP)
    callee.body(sdfg.body)
    callee.release_all()
    out.do(f"ret i64 {out.value(f'load i64, ptr {callee.status}')}")
    out.finish()


def call_nested(caller: Function, node: NestedSDFG) -> None:
    out, values, unit = caller.out, caller.values, caller.unit
    floor = caller.stack_floor or out.value(f"getelementptr i8, ptr {_stack_top(caller)}, i64 -{_STACK_BYTES}")
    operands = [f"ptr {each}" for each in (caller.outputs, caller.stored_flag, caller.argument_objects, floor)]
    operands.append(f"i64 {values.symbols[THREADS]}")
    for argument, data in zip(node.arguments, unit.functions[node.callee].arguments.values(), strict=True):
        if isinstance(argument, Memlet):
            operands += [f"ptr {each}" for each in _pointers(caller, argument)]
        elif isinstance(data, Scalar):
            operands += [f"{register_type(data.dtype)} {part}" for part in values.expr(argument).parts]
        else:
            operands += ["ptr null"] * 2
    status = out.value(f"call fastcc i64 {_symbol(unit, node.callee)}({', '.join(operands)})")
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


def _stack_top(function: Function) -> str:
    function.unit.module.declare("declare ptr @llvm.stacksave.p0()")
    return function.out.value("call ptr @llvm.stacksave.p0()")
