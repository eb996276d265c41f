"""Where a program may round otherwise than Python.

A call must give the same bits every time. So only a program with no such place may take turns with Python.
"""

from typing import Any

from sdfgjit.errors import SourceLine
from sdfgjit.extension.replacements import has_replacements
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.tracer import Trace
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import Expr, Operation
from sdfgjit.ir.library import ExternCall, LibraryCall
from sdfgjit.ir.operations import ELEMENTARY, SUMMAND
from sdfgjit.ir.sdfg import SDFG

_INEXACT = ELEMENTARY | {"erf", "erfc", "product", SUMMAND}
# NumPy's own loops for these use FMA or scale their operands, depending on the processor.
_INEXACT_IF_COMPLEX = _INEXACT | {"absolute", "divide", "multiply", "reciprocal", "sign", "sqrt", "square"}


def is_exact(traced: Trace, arguments: tuple[Any, ...]) -> bool:
    """Return whether the program, compiled without `fastmath`, gives Python's very bits."""
    if has_replacements() or inexact_lines(traced.sdfg):
        return False
    # Under Python, a jitted helper would run its own program, with its own options.
    values = (*arguments, *(guard.source(arguments) for guard in traced.guards))
    return not any(map(stand_in, values))


def inexact_lines(sdfg: SDFG) -> set[SourceLine | None]:
    """Return the lines with regrouped sums, fused products, or elementary functions of our own."""
    bodies = (sdfg.prologue, sdfg.body, *(function.body for function in sdfg.functions.values()))
    return {node.line for body in bodies for node in walk(body) if _is_inexact(node)}


def _is_inexact(node: nodes.Node) -> bool:
    match node:
        case nodes.Tasklet(wcr=wcr) if wcr and _rounds(node.value):
            return True
        case nodes.Loop() if node.regroup or node.is_sum:
            return any(isinstance(inner, nodes.Tasklet) and _rounds(inner.value) for inner in walk(node.body))
        case LibraryCall() if not (isinstance(node, ExternCall) and node.function.implementation):
            return True
    values = (part for part in node.parts if isinstance(part, Expr))
    return any(_is_inexact_operation(each) for value in values for each in value.walk())


def _is_inexact_operation(value: Expr) -> bool:
    if not isinstance(value, Operation) or value.name not in _INEXACT_IF_COMPLEX:
        return False
    is_complex = any(operand.dtype.kind == "c" for operand in value.operands)
    return is_complex or (value.name in _INEXACT and _rounds(value))


def _rounds(value: Expr) -> bool:
    return value.dtype.kind in "fc"
