"""Copies to the device the arguments whose elements it needs.

    map i in 0:N:              copy in x
      y[i] = x[i] * 2    ->    map i in 0:N:
                                 y[i] = x[i] * 2
                               adopt y

An argument that is overwritten before it is read is not copied. It is *adopted* once the device has stored it all.
"""

from collections import defaultdict

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.overwriting import overwriter
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Callback, Node, Return
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit_cuda.nodes import CopyIn


def copy_arguments(context: PassContext) -> SDFG:
    sdfg, aliases = context.sdfg, context.aliases
    every = list(walk(sdfg.body))
    # An array that is only handed to Python, by a callback or a return, can stay where it is.
    users = (node for node in every if not node.bodies and not isinstance(node, (Callback, Return)))
    used = {access.memlet.container for access in accesses_in(users)}
    expressions = (part for node in every for part in node.parts if isinstance(part, Expr))
    used |= {memlet.container for each in expressions for memlet in each.reads}
    needed = aliases.visible(used)

    after: defaultdict[Node | None, list[Node]] = defaultdict(list)  # None stands for the start.
    for name, data in sdfg.arguments.items():
        if isinstance(data, Array) and name in needed:
            writer = None if aliases.is_shared(name) else overwriter(sdfg.body, name, data)
            after[writer].append(CopyIn(Memlet.whole(name, data.shape), is_overwritten=writer is not None))
    return sdfg.with_body((*after[None], *(new for node in sdfg.body for new in (node, *after[node]))))
