"""The optimizer for the target "mpi": the CPU's, with the distribution between its preparation and its schedule."""

from dataclasses import replace
from functools import partial

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.bodies import holds, rewrite_kind
from sdfgjit.ir.data import Storage
from sdfgjit.ir.expr import at_most, index_value
from sdfgjit.ir.index import product
from sdfgjit.ir.nodes import Alloc, Body, Branch
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes import pipeline as core
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.plugin import host_model
from sdfgjit_mpi.declaration import DISTRIBUTED
from sdfgjit_mpi.nodes import python_call
from sdfgjit_mpi.passes.distribution import Distribution
from sdfgjit_mpi.passes.planning import defer_checks
from sdfgjit_mpi.runtime import memory

SERIAL = Pipeline(*core.PREPARATION, Pass("CheckDeferral", defer_checks))


def optimize(sdfg: SDFG, fastmath: bool, may_spread: bool = True) -> tuple[SDFG, Distribution | None]:
    """Return the program of one rank, and how it was distributed.

    A program that communicates by itself, or uses the state of a native function, may differ between the ranks. It is
    only optimized as for the CPU.
    """
    if sdfg.scheduled_for == "mpi":
        return sdfg, None
    host = host_model()
    if not may_spread or holds(sdfg.bodies, RuntimeCall) or sdfg.stage or sdfg.streams or sdfg.states:
        if not sdfg.stage and any(data.location == DISTRIBUTED for data in sdfg.arguments.values()):
            callee = "a native function with a state" if sdfg.states else "MPI itself"
            raise UnsupportedError(f"a DistributedArray in a function that calls {callee}", "pass its `local` block")
        return core.optimize(sdfg, host, fastmath), None
    found: list[Distribution] = []

    def distribute(context: PassContext) -> SDFG:
        found.append(Distribution(context))
        return found[0].sdfg

    passes = Pipeline(*SERIAL, Pass("Distribution", distribute, is_required=True))
    spread = passes.run(sdfg, host, fastmath, validates=False)
    return replace(core.optimize(spread, host, fastmath, is_prepared=True), stage="for mpi"), found[0]


def with_reservations(sdfg: SDFG, distribution: Distribution) -> SDFG:
    """Return the SDFG in which a partitioned transient that may be larger than the memory only reserves addresses."""

    def rewrite(node: Alloc) -> Body:
        if node.container not in distribution.partitioned:
            return (node,)
        data = node.data
        reserve = partial(memory.reserve, data.dtype)
        reservation = python_call(reserve, map(index_value, data.shape), node.container, data, node.line)
        is_large = at_most(memory.LARGEST_ALLOCATION // data.dtype.itemsize, product(data.shape))
        return (Branch(is_large, (reservation,), (node,), line=node.line),) if data.storage is Storage.HEAP else (node,)

    return sdfg.with_body(rewrite_kind(sdfg.body, Alloc, rewrite)) if distribution.layouts.distributed else sdfg
