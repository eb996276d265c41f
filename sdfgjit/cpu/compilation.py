"""From an SDFG to an image, and to code for the user to read."""

from collections.abc import Sequence
from typing import Any

from sdfgjit.cpu import abi, loader
from sdfgjit.cpu.codegen.function import Unit
from sdfgjit.cpu.codegen.module import lower
from sdfgjit.cpu.codegen.profiling import Clock
from sdfgjit.cpu.image import FailureSite, Image, Part
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.outlining.counting import source_of
from sdfgjit.cpu.outlining.translator import outline
from sdfgjit.cpu.runtime.stacks import with_stack
from sdfgjit.cpu.tiers.codes import lowered
from sdfgjit.cpu.tiers.schedule import Schedule
from sdfgjit.ir.bodies import find
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Check, Return
from sdfgjit.ir.sdfg import SDFG

with_llvms_stack = with_stack(loader.STACK_BYTES)


def compile_image(sdfg: SDFG, fastmath: bool = False, clock: Clock | None = None) -> Image:
    """Return the image of an optimized SDFG, whose root is compiled. With a `clock`, the code times its lines."""
    unit, parts = _parts_of(sdfg, fastmath, clock)
    Schedule(parts, host()).prepare()
    returns = {0: ()} | {node.exit: node.values for node in find(Return, sdfg.body)}
    returned = (value.container for values in returns.values() for value in values if isinstance(value, Memlet))
    outputs: list[Sequence[Any]] = [(), *(failure.values for failure, _ in unit.failures)]
    outputs += [node.values for node in find(Return, sdfg.bodies)]
    return Image(
        machine=host(),
        parts=parts,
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
    """Return the optimized LLVM IR and the assembly for an optimized SDFG, by file name. Each has all its parts."""
    sources = (lowered(part, host()) for part in _parts_of(sdfg, fastmath)[1])
    modules = [loader.optimize(each.text(is_optimized=True), host(), each.is_direct) for each in sources]
    return {
        "program.ll": "\n".join(f"; part {number}\n{module}" for number, module in enumerate(modules)),
        "program.s": "\n".join(loader.assembly(module, host()) for module in modules),
    }


def _parts_of(sdfg: SDFG, fastmath: bool, clock: Clock | None = None) -> tuple[Unit, list[Part]]:
    """Return the unit of the root, and the parts."""
    if not clock and not sdfg.streams:
        return outline(sdfg, host(), fastmath)
    # The clock and the processes keep their state in the slots of one function.
    unit = lower(sdfg, host(), fastmath, clock)
    source = source_of(unit, abi.ENTRY, unit.module.text(), counts=False)
    return unit, [Part(source.digest(), source, routines=sorted(unit.routines), arms={()})]
