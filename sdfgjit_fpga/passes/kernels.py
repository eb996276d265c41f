"""Gathers the longest runs of statements that an FPGA can do into kernels, and turns each into hardware."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import BOOL, TRUE, Expr, Read, all_of, any_of, at_most, negation
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Assign, Body, Concurrent, Counted, Map, Node, State, Tasklet, While
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.sums.summands import sums_in, without_marks
from sdfgjit_fpga.launches import are_apart
from sdfgjit_fpga.nodes import Kernel, Offload, is_on_chip, use_counts
from sdfgjit_fpga.passes.context import Context
from sdfgjit_fpga.passes.failures import Failures
from sdfgjit_fpga.passes.pipelining import pipeline
from sdfgjit_fpga.passes.placement import in_global_memory, largest_sizes, obstacle, placed
from sdfgjit_fpga.passes.streaming import Streaming
from sdfgjit_fpga.settings import Settings


def form_kernels(sdfg: SDFG, settings: Settings) -> SDFG:
    former = _Former(sdfg, settings)
    return replace(sdfg, body=tuple(former.body(sdfg.body)), streams=former.streams)


class _Former:
    def __init__(self, sdfg: SDFG, settings: Settings) -> None:
        self._sdfg, self._settings, self._aliases = sdfg, settings, Aliases(sdfg)
        self._uses = use_counts(sdfg.prologue + sdfg.body) + Counter(list(sdfg.arguments))
        self.streams = dict(sdfg.streams)

    def body(self, body: Body) -> Iterator[Node]:
        run: list[Node] = []
        for node in body:
            fits = not obstacle(node, self._sdfg.data, self.streams)
            if isinstance(node, Assign) and self._may_pass(node, State(tuple(run))):
                yield node  # The host may need it too.
            elif fits and not isinstance(node, Assign) and (run or isinstance(node, Alloc) or self._is_work(node)):
                run.append(node)
            else:
                yield from self._flushed(run)
                yield node if fits or isinstance(node, (Map, Concurrent)) else node.with_bodies(self.body)
                run = []
        yield from self._flushed(run)

    def _may_pass(self, node: Assign, run: State) -> bool:
        """An element is read only once its index has been checked."""
        is_checked = not run.raises or not any(memlet.subset for memlet in node.inputs)
        return is_checked and run.writes.isdisjoint(self._aliases.sharing(node.reads))

    def _is_work(self, node: Node) -> bool:
        """A loop over scalars alone is better off on the host."""
        arrays = (name for name in node.reads | node.writes if not isinstance(self._sdfg.data[name], Scalar))
        return node.contains(Counted, While, LibraryNode) and any(arrays)

    def _flushed(self, run: list[Node]) -> Iterable[Node]:
        end = max((position + 1 for position, node in enumerate(run) if self._is_work(node)), default=0)
        return (*self._launch(tuple(run[:end])), *run[end:]) if end else run

    def _launch(self, run: Body) -> Body:
        data, own = self._sdfg.data, use_counts(run)
        shared = [name for name in own if own[name] < self._uses[name] and name != nodes.PYTHON]
        hosted = tuple(node for node in run if isinstance(node, Alloc) and node.container in shared)
        run = tuple(node for node in run if node not in hosted)
        line, whole = next(node.line for node in run if self._is_work(node)), State(run)
        operands = State(tuple(node for node in walk(run) if isinstance(node, LibraryNode)))

        def place(node: Node) -> Body:
            return (
                placed(node, node.container in operands.reads | operands.writes) if isinstance(node, Alloc) else node,
            )

        body = without_marks(placed_run := rewrite_nodes(run, place), sums_in(placed_run))
        arrays = {name: in_global_memory(data[name]) for name in shared if not isinstance(data[name], Scalar)}
        private = {node.container: node.data for node in walk(body) if isinstance(node, Alloc)}
        scratch = {
            name: size
            for name, size in largest_sizes(body, (), whole.defines)
            if size and not is_on_chip(private[name])
        }
        scalars = [name for name in shared if name not in arrays]
        kernel = Kernel(body, (*arrays.items(),), allocated_in(hosted), (*scratch.items(),), line=line)

        context = Context(self._settings, self._sdfg.names, {**data, **arrays, **private}, self.streams)
        streaming = Streaming(kernel, context)
        failures = Failures(streaming.body, context)
        kernel = replace(
            kernel,
            body=tuple(pipeline(failures.body, context)),
            scalars_in=tuple(name for name in scalars if not _is_set_first(name, run)),
            scalars_out=(*(x for x in scalars if x in whole.writes), *(each.container for each in failures.scalars)),
        )
        launch = *streaming.limits.values(), kernel, *failures.checks
        tests, are_separate = self._overlap_test(list(arrays), whole.writes)
        # A sum of three to eight terms keeps NumPy's order, which interleaved partial results would lose.
        sums = (term for term in sums_in(run).values() if whole.defines.isdisjoint(term.count.symbols))
        may_regroup = (any_of(at_most(term.count, 2), negation(term.is_short)) for term in sums)
        applies = all_of(*streaming.conditions, are_separate, *may_regroup)
        return *hosted, *tests, *(launch if applies is TRUE else (Offload(applies, launch, run, line=line),))

    def _overlap_test(self, arrays: list[str], written: frozenset[str]) -> tuple[Body, Expr]:
        pairs = [
            pair
            for pair in combinations(arrays, 2)
            if not written.isdisjoint(pair) and pair[1] in self._aliases.sharing(pair[:1])
        ]
        if not pairs:
            return (), TRUE
        result = self._sdfg.names.fresh("are_apart")
        operands = tuple(Memlet.whole(name, self._sdfg.data[name].shape) for pair in pairs for name in pair)
        test = RuntimeCall(
            operands, ((result, Scalar(BOOL)),), frozenset(), "", are_apart, False, True, (), "are_apart"
        )
        return (test,), Read(BOOL, Memlet.element(result))


def _is_set_first(name: str, body: Body) -> bool:
    first = next(node for node in body if name in node.reads | node.writes)
    return isinstance(first, Tasklet) and not first.wcr and name not in first.reads
