"""Hands a call over to Python where compiled code cannot go on, as when an integer outgrows 64 bits.

An exit has to carry every live variable, and holds the optimizer back. So until the call has had an effect, a plain
check stands in its place, and Python starts from the top. Anywhere later, Python starts from the operation at hand.
"""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.callbacks.boxing import Boxer
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.resumption import handover
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import Expr, negation
from sdfgjit.ir.library import ExternCall
from sdfgjit.ir.sdfg import SDFG


def leave_unless(emitter: Emitter, stack: Sequence[Frame], condition: Expr) -> None:
    """Emit an exit for where the condition fails. Python then does the present operation, and goes on from there.

    The operation is that of the innermost frame that can be resumed, and must not have had an effect yet.
    """
    b, frame = emitter.inputs.b, next(each for each in reversed(stack) if each.is_resumable)
    error = v.unsupported("an operation that has effects, and may have to be finished by Python")
    if frame.began is None or b.open_nests or b.changes.has_any_since(frame.began):
        raise error
    if b.open_loops > frame.began.open_loops:  # What comes later in that loop may have run already.
        b.changes.forbidden[frame] = frame.began, error
    node = frame.node or frame.todo[0]

    def result(boxer: Boxer) -> ast.expr:
        note: ast.expr = ast.Constant(None)
        if frame.node and not frame.is_repeated:  # One callback costs little, and lets the rest stay compiled.
            note = boxer.call(partial(emitter.feedback.learn, (Treatment.CALLBACK, frame.site(node))))
        return handover(boxer, frame, note)

    with b.when(negation(condition)):
        emitter.leave(frame, node, result, is_for_python=True)


def lines_that_must_leave(sdfg: SDFG) -> set[SourceLine | None]:
    """The lines of the checks that would run the call again, although it may have had an effect by then."""
    bodies = [sdfg.body, *(function.body for function in sdfg.functions.values())]
    if not any(_reruns(node) for body in bodies for node in walk(body)):
        return set()
    aliases = Aliases(sdfg)
    in_functions = [node for function in sdfg.functions.values() for node in walk(function.body)]
    functions_call_out = any(map(_is_visible_call, in_functions))

    def has_effect(node: nodes.Node) -> bool:
        if _is_visible_call(node) or (isinstance(node, nodes.NestedSDFG) and (functions_call_out or node.written)):
            return True
        stored = {memlet.container for memlet in getattr(node, "written", node.outputs)}
        if isinstance(node, (nodes.Alloc, nodes.Bind, nodes.Callback)) or not stored:
            return False
        return bool(aliases.visible(stored)) or any(nodes.PYTHON in aliases.roots(name) for name in stored)

    def after_effects(body: nodes.Body) -> Iterator[nodes.Node]:
        for position, node in enumerate(body):
            if not any(map(has_effect, walk([node]))):
                continue
            if isinstance(node, (nodes.Branch, nodes.Block)):
                yield from (inner for arm in node.bodies for inner in after_effects(arm))
                yield from walk(body[position + 1 :])
            else:
                yield from walk(body[position:])
            return

    late = list(after_effects(sdfg.body))
    if any(isinstance(node, nodes.NestedSDFG) for node in late):
        late += in_functions
    return {node.line for node in late if _reruns(node)}


def _is_visible_call(node: nodes.Node) -> bool:
    """Whether the node calls Python or native code, and making that call twice could be told from making it once."""
    return node.is_visible if isinstance(node, nodes.Callback) else isinstance(node, ExternCall) and bool(node.states)


def _reruns(node: nodes.Node) -> bool:
    """Whether the node, if it fails, has Python run the call again from the top."""
    return isinstance(node, (nodes.Check, nodes.Raise)) and node.failure.outcome is nodes.Outcome.RERUN
