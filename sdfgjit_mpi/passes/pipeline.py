"""The optimizer for the target "mpi": the CPU's, with the distribution between its preparation and its schedule."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.data import Storage
from sdfgjit.ir.expr import at_most, index_value
from sdfgjit.ir.index import product
from sdfgjit.ir.nodes import Alloc, Branch, Node
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes import pipeline
from sdfgjit.plugin import host_target
from sdfgjit_mpi.declaration import DISTRIBUTED
from sdfgjit_mpi.nodes import python_call
from sdfgjit_mpi.passes.distribution import Distribution
from sdfgjit_mpi.runtime import memory

S = TypeVar("S", bound=SDFG)
STAGE = "for mpi"


def optimize(sdfg: S, fastmath: bool, may_spread: bool = True) -> tuple[S, Distribution | None]:
    """A program that communicates by itself differs between the ranks, and is left as it is."""
    if sdfg.stage == STAGE:
        return sdfg, None
    target = host_target(fastmath)
    if not may_spread or sdfg.stage or sdfg.streams or any(node.contains(RuntimeCall) for node in sdfg.bodies):
        if not sdfg.stage and any(data.location == DISTRIBUTED for data in sdfg.arguments.values()):
            raise UnsupportedError("a DistributedArray in a function that calls MPI itself", "pass its `local` block")
        return pipeline.optimize(sdfg, target, fastmath), None
    distribution = Distribution(pipeline.PREPARATION.run(sdfg, target, fastmath, validates=False))
    optimized = pipeline.optimize(cast(S, distribution.sdfg), target, fastmath, is_prepared=True)
    return replace(optimized, stage=STAGE), distribution


def with_reservations(sdfg: S, distribution: Distribution) -> S:
    """A partitioned transient may be larger than the memory, and then only its addresses are reserved."""

    def rewrite(node: Node) -> Iterable[Node]:
        if not isinstance(node, Alloc) or node.container not in distribution.partitioned:
            return (node,)
        data = node.data
        reserve = partial(memory.reserve, data.dtype)
        reservation = python_call(reserve, map(index_value, data.shape), node.container, data, node.line)
        is_large = at_most(memory.LARGEST_ALLOCATION // data.dtype.itemsize, product(data.shape))
        return (Branch(is_large, (reservation,), (node,), line=node.line),) if data.storage is Storage.HEAP else (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite)) if distribution.layouts.distributed else sdfg
