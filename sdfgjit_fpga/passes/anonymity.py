"""Numbers an SDFG's names in the order of their appearance, so that renaming a variable builds no new bitstream.

    map i in 0:n:              map v003_ in 0:v002_:
      y[i] = x[i]        ->      v001_[v003_] = v000_[v003_]

It runs before the optimizer, and only for code that is built: `explain` and `generate_code` keep the user's names.
"""

from dataclasses import replace

from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.index import symbol
from sdfgjit.ir.names import Names
from sdfgjit.ir.sdfg import SDFG, Parameter
from sdfgjit.passes.primitives.renaming import Renaming


def anonymous(sdfg: SDFG) -> SDFG:
    """Return the SDFG with numbered names. Streams keep theirs, since a deadlock is reported by them."""
    found = [*sdfg.arguments, *sdfg.parameters]
    for node in walk(sdfg.prologue + sdfg.body):
        found += (getattr(node, field) for field in ("symbol", "label") if hasattr(node, field))
        found += (memlet.container for memlet in node.outputs + node.inputs)
    fresh = Names([nodes.PYTHON, *sdfg.streams])
    names = {name: name for name in fresh}
    names |= {name: fresh.fresh(f"v{k:03}_") for k, name in enumerate(dict.fromkeys(found)) if name not in names}
    symbols = {old: symbol(new) for old, new in names.items()}
    renaming = Renaming(symbols, names, {})
    return replace(
        sdfg,
        arguments={names[name]: data.substitute(symbols) for name, data in sdfg.arguments.items()},
        parameters={names[name]: Parameter(names[each.argument], *each[1:]) for name, each in sdfg.parameters.items()},
        prologue=tuple(renaming.body(sdfg.prologue)),
        body=tuple(renaming.body(sdfg.body)),
        overlapping=tuple(frozenset(map(names.__getitem__, group)) for group in sdfg.overlapping),
        streams={name: data.substitute(symbols) for name, data in sdfg.streams.items()},
        names=fresh,
    )
