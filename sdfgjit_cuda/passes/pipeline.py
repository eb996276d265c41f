"""The optimizer for a GPU, top to bottom."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

from sdfgjit.analysis.validation import validate
from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.memory.early_release import release_early
from sdfgjit.passes.pipeline import Step, preparation
from sdfgjit.passes.sums.short_sums import order_outer_sums, order_short_sums
from sdfgjit.passes.target import Target
from sdfgjit_cuda.passes.copies import copy_arguments
from sdfgjit_cuda.passes.exits import foresee_exits
from sdfgjit_cuda.passes.first_failures import order_failures
from sdfgjit_cuda.passes.graphs import replay_loops
from sdfgjit_cuda.passes.hoisting import hoist_invariants
from sdfgjit_cuda.passes.hosting import keep_on_host
from sdfgjit_cuda.passes.map_lifting import lift_maps
from sdfgjit_cuda.passes.offloading import offload
from sdfgjit_cuda.passes.regrouping import regroup_loops
from sdfgjit_cuda.passes.scans import form_scans
from sdfgjit_cuda.passes.scattered_sums import order_scattered_sums
from sdfgjit_cuda.passes.scatters import share_scatters
from sdfgjit_cuda.passes.schedules.scheduling import schedule

S = TypeVar("S", bound=SDFG)
STAGE = "for cuda"


def steps(fastmath: bool, is_entry: bool) -> Iterator[Step]:
    # A warp's worth of doubles, and the caches of one multiprocessor and of the device.
    yield from preparation(Target(256, 128 << 10, 32 << 20, fastmath))
    yield from (order_outer_sums, order_short_sums, _validated)
    if not fastmath:
        yield order_scattered_sums
    yield from (regroup_loops, lift_maps, partial(form_scans, fastmath=fastmath), share_scatters)
    yield from (order_failures, foresee_exits, keep_on_host)
    if is_entry:
        yield copy_arguments
    yield from (offload, schedule, hoist_invariants, release_early, replay_loops)


def optimize(sdfg: S, fastmath: bool, is_entry: bool = True) -> S:
    if sdfg.stage == STAGE:
        return sdfg
    if sdfg.stage:
        raise UnsupportedError("an SDFG that is scheduled for another target, on a GPU", "start from `optimize=False`")
    if sdfg.streams:
        raise UnsupportedError("streams on a GPU", "use the CPU, or pass the data through arrays")
    for step in steps(fastmath, is_entry):
        sdfg = cast(S, step(sdfg))
    functions = {name: optimize(function, fastmath, False) for name, function in sdfg.functions.items()}
    return replace(sdfg, functions=functions, stage=STAGE)


def _validated(sdfg: SDFG) -> SDFG:
    validate(sdfg)
    return sdfg
