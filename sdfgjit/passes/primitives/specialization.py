"""Specialization: symbols and scalar arguments are fixed at values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import FALSE, TRUE, constant
from sdfgjit.ir.index import as_index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Check, State, Tasklet
from sdfgjit.ir.sdfg import S


def specialize(sdfg: S, values: Mapping[str, Any]) -> S:
    """The SDFG with constants for the named symbols and scalars. Raises ValueError if a guard then fails."""
    scalars = {name: data for name, data in sdfg.arguments.items() if isinstance(data, Scalar)}
    for name in sorted(values.keys() - scalars.keys() - sdfg.parameters.keys()):
        raise ValueError(f"`{sdfg.name}` has no symbol `{name}`, only {list({**sdfg.parameters, **scalars})}")
    fixed = {name: scalars[name].number(value, name) for name, value in values.items() if name in scalars}
    symbols = {name: as_index(fixed.get(name, value)) for name, value in values.items() if name in sdfg.parameters}
    read = State(sdfg.prologue + sdfg.body).reads
    stores = (Tasklet(Memlet.element(name), constant(x, x.dtype)) for name, x in fixed.items() if name in read)
    prologue = substitute(sdfg.prologue, symbols)
    if any(isinstance(node, Check) and node.condition is FALSE for node in prologue):
        raise ValueError(f"`{sdfg.name}` does not hold for {dict(values)}")
    return replace(
        sdfg,
        arguments={name: data.substitute(symbols) for name, data in sdfg.arguments.items() if name not in fixed},
        parameters={name: parameter for name, parameter in sdfg.parameters.items() if name not in symbols},
        prologue=(*stores, *(node for node in prologue if not (isinstance(node, Check) and node.condition is TRUE))),
        body=substitute(sdfg.body, symbols),
        streams={name: data.substitute(symbols) for name, data in sdfg.streams.items()},
    )
