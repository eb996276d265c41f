"""Gathers the longest runs of statements that an FPGA can do into kernels, and turns each into hardware.

    map i in 0:N:                   if 1 <= N:
      x[i] = x[i] * 2.0               kernel:
    callback 'print'(x[0])    ->        ... the map, as hardware
                                    else:
                                      ... the map, on the host
                                    callback 'print'(x[0])

The host keeps a copy of the work for the sizes that the hardware is not built for, such as empty loops.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations

from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.extents import allocation_shapes, volume
from sdfgjit.analysis.uses import use_counts
from sdfgjit.ir.bodies import find, rewrite_kind, walk
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.expr import BOOL, TRUE, Expr, Read, all_of, any_of, at_most, negation
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import PYTHON, Alloc, Assign, Body, Concurrent, Counted, Map, Node, State, Tasklet, While
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.passes.primitives.summands import sums_in, without_marks
from sdfgjit_fpga.launches import are_apart
from sdfgjit_fpga.nodes import Kernel, Offload, is_global
from sdfgjit_fpga.passes.dataflow.streaming import stream_nests
from sdfgjit_fpga.passes.failures import flag_failures
from sdfgjit_fpga.passes.pipelining import pipeline_loops
from sdfgjit_fpga.passes.placement import in_global_memory, placed, require_hardware
from sdfgjit_fpga.passes.rewriter import FpgaRewriter, HostDuties
from sdfgjit_fpga.settings import Settings

# The passes over each kernel. To them it is an SDFG of its own, whose arguments are what it shares with the host.
KERNEL_PASSES = {"Streaming": stream_nests, "FailureFlags": flag_failures, "Pipelining": pipeline_loops}


def form_kernels(context: PassContext, settings: Settings) -> SDFG:
    former = _Former(context, settings)
    return replace(context.sdfg, body=tuple(former.body(context.sdfg.body)), streams=former.streams)


class _Former:
    """The maker of one SDFG's kernels. A *run* is consecutive statements that a kernel can hold."""

    def __init__(self, context: PassContext, settings: Settings) -> None:
        self._context, self._settings, sdfg = context, settings, context.sdfg
        self._uses = use_counts(sdfg.prologue + sdfg.body) + Counter(list(sdfg.arguments))
        self.streams = dict(sdfg.streams)

    def body(self, body: Body) -> Iterator[Node]:
        """Yield the body with a launch for each run that has work in it."""
        run: Body = ()
        for node in body:
            fits = self._fits(node)
            if isinstance(node, Assign) and self._may_overtake(node, State(run)):
                yield node  # The host may need the symbol too.
            elif fits and not isinstance(node, Assign) and (run or isinstance(node, Alloc) or self._is_work(node)):
                run += (node,)
            else:
                yield from self._flushed(run)
                yield node if fits or isinstance(node, (Map, Concurrent)) else node.with_bodies(self.body)
                run = ()
        yield from self._flushed(run)

    def _fits(self, node: Node) -> bool:
        with self._context.attempt(node):
            require_hardware(node, self._context)
            return True
        return False

    def _may_overtake(self, node: Assign, run: State) -> bool:
        """Whether the host may define a symbol before the run. It reads an element only once its index is checked."""
        is_checked = not run.raises or not any(memlet.subset for memlet in node.inputs)
        return is_checked and run.writes.isdisjoint(self._context.aliases.sharing(node.reads))

    def _is_work(self, node: Node) -> bool:
        """Whether the node is worth a kernel. A loop over scalars alone is better off on the host."""
        return node.contains(Counted, While, LibraryCall) and not node.touches <= self._context.scalars

    def _flushed(self, run: Body) -> Iterable[Node]:
        """Return the launch for a run up to its last piece of work, and then its other statements."""
        end = max((position + 1 for position, node in enumerate(run) if self._is_work(node)), default=0)
        return (*self._launch(run[:end]), *run[end:]) if end else run

    def _launch(self, run: Body) -> Body:
        """Return the kernel for a run, with all that the host does around it."""
        own_uses, data = use_counts(run), self._context.data
        shared = [name for name in own_uses if own_uses[name] < self._uses[name] and name != PYTHON]
        scalars = {name: data[name] for name in shared if name in self._context.scalars}
        arrays: dict[str, Data] = {name: in_global_memory(data[name]) for name in shared if name not in scalars}
        # The host allocates an array that it uses too.
        hosted = tuple(node for node in run if isinstance(node, Alloc) and node.container in shared)
        run = tuple(node for node in run if node not in hosted)
        line, whole = next(node.line for node in run if self._is_work(node)), State(run)

        body = _with_device_storage(run)
        private = {node.container: node.data for node in find(Alloc, body)}
        shapes = allocation_shapes(body) or {}
        scratch = {name: volume(shape) for name, shape in shapes.items() if is_global(private[name])}
        body, duties = self._as_hardware(body, arrays | scalars, private)
        kernel = Kernel(
            body,
            arrays=tuple(arrays.items()),
            fresh=allocated_in(hosted),
            scratch=tuple(scratch.items()),
            scalars_in=tuple(name for name in scalars if not _is_set_first(name, run)),
            scalars_out=(*filter(whole.writes.__contains__, scalars), *(x.container for x in duties.failure_scalars)),
            line=line,
        )
        launch = *duties.limits.values(), kernel, *duties.failure_checks

        tests, are_disjoint = self._overlap_test(list(arrays), whole.writes)
        # A sum of three to eight terms keeps NumPy's order, which interleaved partial results would lose.
        sums = (term for term in sums_in(run).values() if whole.defines.isdisjoint(term.count.symbols))
        may_regroup = (any_of(at_most(term.count, 2), negation(term.is_short)) for term in sums)
        applies = all_of(*duties.conditions, are_disjoint, *may_regroup)
        return *hosted, *tests, *(launch if applies is TRUE else (Offload(applies, launch, run, line=line),))

    def _as_hardware(self, body: Body, shared: dict[str, Data], private: Mapping[str, Data]) -> tuple[Body, HostDuties]:
        """Return a kernel's body after the `KERNEL_PASSES`, and what those leave to the host."""
        context = self._context
        rewriter = FpgaRewriter(context.names, {**context.data, **shared, **private}, self.streams, self._settings)
        passes = (Pass(name, partial(run, rewriter=rewriter), is_required=True) for name, run in KERNEL_PASSES.items())
        kernel = SDFG(f"{context.sdfg.name}.kernel", shared, {}, body, names=context.names)
        return Pipeline(*passes).run(kernel, context.machine, context.fastmath, validates=False).body, rewriter.host

    def _overlap_test(self, arrays: list[str], written: frozenset[str]) -> tuple[Body, Expr]:
        """Return the host's test that no written array overlaps another, if one may, and the condition that it sets."""
        context, operands = self._context, list[Memlet]()
        for pair in combinations(arrays, 2):
            if written.intersection(pair) and pair[1] in context.aliases.sharing(pair[:1]):
                operands += (Memlet.whole(name, context.data[name].shape) for name in pair)
        if not operands:
            return (), TRUE
        result = context.names.fresh("are_apart")
        results = ((result, Scalar(BOOL)),)
        test = RuntimeCall((*operands,), results, frozenset(), "", are_apart, False, True, label="are_apart")
        return (test,), Read(BOOL, Memlet.element(result))


def _with_device_storage(run: Body) -> Body:
    """Return a run with its allocations placed, and without the marks that keep its sums in NumPy's order."""
    operands = {name for node in walk(run) if isinstance(node, LibraryCall) for name in node.touches}
    body = rewrite_kind(run, Alloc, lambda node: (placed(node, node.container in operands),))
    return without_marks(body, sums_in(body))


def _is_set_first(name: str, body: Body) -> bool:
    """Whether the body assigns a scalar before anything reads it."""
    first = next(node for node in body if name in node.touches)
    return isinstance(first, Tasklet) and not first.wcr and name not in first.reads
