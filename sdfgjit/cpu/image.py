"""An SDFG's object code, with what it takes to load and call it. It holds no addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfgjit.cpu import abi, loader
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.module import lower
from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Check, Failure, Return, walk
from sdfgjit.ir.sdfg import SDFG


class FailureSite(NamedTuple):
    failure: Failure
    line: SourceLine | None
    condition: Expr | None  # Of a check.


@dataclass(frozen=True)
class Image:
    code: bytes
    # What it imports besides the runtime.
    math_functions: Sequence[str]
    routines: Sequence[str]
    python_functions: Sequence[str]
    objects: Mapping[str, Any]

    arguments: Sequence[Data]
    returns: Mapping[int, Sequence[Expr | Memlet]]
    returned_data: Mapping[str, Data]
    failures: Sequence[FailureSite]
    output_words: int


def compile_image(sdfg: SDFG, fastmath: bool = False) -> Image:
    unit = lower(sdfg, host(), fastmath)
    returns = {0: ()} | {node.exit: node.values for node in walk(sdfg.body) if isinstance(node, Return)}
    returned = (value.container for values in returns.values() for value in values if isinstance(value, Memlet))
    outputs: list[Sequence[Any]] = [(), *(failure.values for failure, _ in unit.failures)]
    outputs += [node.values for node in walk(sdfg.bodies) if isinstance(node, Return)]
    return Image(
        code=loader.emit_object(loader.optimize(unit.module.text(), host()), host()),
        math_functions=list(unit.scalars.imports()),
        routines=sorted(unit.routines),
        python_functions=sorted(unit.python_functions),
        objects=unit.objects,
        arguments=list(sdfg.arguments.values()),
        returns=returns,
        returned_data={name: sdfg.data[name] for name in returned},
        failures=[
            FailureSite(failure, node.line if node else None, node.condition if isinstance(node, Check) else None)
            for failure, node in unit.failures
        ],
        output_words=2 + max(sum(map(abi.words, values)) for values in outputs),
    )


def generate_code(sdfg: SDFG, fastmath: bool = False) -> dict[str, str]:
    module = loader.optimize(lower(sdfg, host(), fastmath).module.text(), host())
    return {"program.ll": str(module), "program.s": loader.assembly(module, host())}
