"""Copies to the device the arguments whose elements it needs."""

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.overwriting import overwriter
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Array
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Callback, Node, Return
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import CopyIn


def copy_arguments(sdfg: SDFG) -> SDFG:
    aliases, after = Aliases(sdfg), dict[Node, list[Node]]()
    users = (node for node in walk(sdfg.body) if not node.bodies and not isinstance(node, (Callback, Return)))
    used = {access.memlet.container for access in accesses_in(users)}
    used |= {read.container for node in walk(sdfg.body) for part in node.parts for read in getattr(part, "reads", ())}
    needed, first = aliases.visible(used), list[Node]()
    for name, data in sdfg.arguments.items():
        if isinstance(data, Array) and name in needed:
            writer = None if aliases.is_shared(name) else overwriter(sdfg.body, name, data)
            copy = CopyIn(Memlet.whole(name, data.shape), writer is not None)
            (after.setdefault(writer, []) if writer else first).append(copy)
    return sdfg.with_body((*first, *(new for node in sdfg.body for new in (node, *after.get(node, ())))))
