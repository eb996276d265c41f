"""From an SDFG to object code."""

from collections.abc import Sequence
from typing import Any

from sdfgjit.cpu import abi, loader
from sdfgjit.cpu.codegen.module import lower
from sdfgjit.cpu.codegen.profiling import Clock
from sdfgjit.cpu.image import FailureSite, Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.runtime.stacks import with_stack
from sdfgjit.ir.bodies import find
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Check, Return
from sdfgjit.ir.sdfg import SDFG

# LLVM recurses along chains of instructions.
with_llvms_stack = with_stack(32 << 20)


@with_llvms_stack
def compile_image(sdfg: SDFG, fastmath: bool = False, clock: Clock | None = None) -> Image:
    """Return the object code for an optimized SDFG. With a `clock`, the code times its source lines."""
    unit = lower(sdfg, host(), fastmath, clock)
    returns = {0: ()} | {node.exit: node.values for node in find(Return, sdfg.body)}
    returned = (value.container for values in returns.values() for value in values if isinstance(value, Memlet))
    outputs: list[Sequence[Any]] = [(), *(failure.values for failure, _ in unit.failures)]
    outputs += [node.values for node in find(Return, sdfg.bodies)]
    return Image(
        code=loader.emit_object(loader.optimize(unit.module.text(), host()), host()),
        math_functions=list(unit.scalars.imports()),
        routines=sorted(unit.routines),
        python_functions=sorted(unit.python_functions),
        objects=unit.objects,
        native_functions=unit.native_functions,
        arguments=list(sdfg.arguments.values()),
        returns=returns,
        returned_data={name: sdfg.data[name] for name in returned},
        failures=[
            FailureSite(failure, node.line if node else None, node.condition if isinstance(node, Check) else None)
            for failure, node in unit.failures
        ],
        output_words=2 + max(sum(map(abi.words, values)) for values in outputs),
    )


@with_llvms_stack
def generate_code(sdfg: SDFG, fastmath: bool = False) -> dict[str, str]:
    """Return the optimized LLVM IR and the assembly for an optimized SDFG, by file name."""
    module = loader.optimize(lower(sdfg, host(), fastmath).module.text(), host())
    return {"program.ll": str(module), "program.s": loader.assembly(module, host())}
