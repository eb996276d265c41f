"""Decides which nodes become parts of their own. That depends on the SDFG alone, so a program's bits do too."""

from collections.abc import Mapping
from enum import Enum, auto
from functools import cached_property

from sdfgjit.analysis.cost import ROUNDED_FREELY, body_cost, is_short
from sdfgjit.cpu.outlining import recipes
from sdfgjit.cpu.outlining.liveness import Liveness
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, holds, walk
from sdfgjit.ir.data import Object
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.library import ExternCall, LibraryCall, holds_whole_operation
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.objects.shortcuts import ObjectOperation
from sdfgjit.ir.runtime_calls import NativeCall
from sdfgjit.ir.sdfg import SDFG

# Work of a nest of fixed size from which the call of a kernel, some nanoseconds, does not show.
_MIN_WORK_OF_A_KERNEL = 2000
# Likewise for a nest in exact glue that would gain from being rounded freely.
_MIN_WORK_TO_RELAX = 100
# Such nests in one loop, from which each is a kernel of its own.
_MIN_NESTS_TO_SPLIT = 3
# Trips of a loop around heavy work that are too few for its glue to matter.
_FEW_TRIPS = 32
# Statements of glue up to which optimizing them costs less than a kernel does.
_MAX_SMALL_GLUE = 60
_STATEMENTS_IN_A_CALLBACK = 8
_LOOPS = nodes.Counted, nodes.While


class Place(Enum):
    """Where the code of a node goes."""

    GLUE = auto()  # Where it stands. The nodes inside it are placed in their turn.
    INLINE = auto()  # Where it stands, with all that is inside it.
    KERNEL = auto()
    GLUE_REGION = auto()  # A loop around heavy work. Its glue is optimized once that pays.
    HOT_REGION = auto()  # A loop of cheap trips, or a recursion, that cannot be a kernel. It only ever runs optimized.


class Placement:
    """The places of the nodes of one program and of its functions."""

    def __init__(self, program: SDFG) -> None:
        self._program = program
        self._liveness: dict[SDFG, Liveness] = {}
        self._heavy: dict[Node, bool] = {}

    def liveness(self, sdfg: SDFG) -> Liveness:
        if sdfg not in self._liveness:
            self._liveness[sdfg] = Liveness(sdfg)
        return self._liveness[sdfg]

    def of(self, node: Node, sdfg: SDFG, is_optimized: bool) -> Place:
        """The place of a node in glue, which either `is_optimized` from the start or has to be exact."""
        if isinstance(node, nodes.NestedSDFG) and node.callee in self._recursive and not is_optimized:
            return Place.HOT_REGION
        if not isinstance(node, _LOOPS):
            return Place.GLUE
        if (work := fixed_work(node)) is not None and work < _MIN_WORK_OF_A_KERNEL:
            if is_optimized or work < _MIN_WORK_TO_RELAX or not _is_rounded_freely(node):
                return Place.INLINE
        is_closed, is_parallel = self._is_closed(node, sdfg), isinstance(node, nodes.Map) and node.parallel
        if is_closed and (is_parallel or not _is_split(node)):
            return Place.KERNEL
        if is_parallel or not self.is_heavy(node.body):
            return Place.INLINE if is_optimized else Place.HOT_REGION
        has_few_trips = isinstance(node, nodes.Counted) and is_short(node.extent, _FEW_TRIPS)
        return Place.GLUE if is_optimized or has_few_trips else Place.GLUE_REGION

    def is_glue(self, function: str, is_optimized: bool) -> bool:
        """Whether the nodes of one of the SDFG's `functions` are placed. If not, they are all inline."""
        return function not in self._recursive and (not is_optimized or self._is_heavy_call(function))

    def has_small_glue(self) -> bool:
        """Whether the root is better optimized from the start."""
        sdfgs = self._program, *self._program.functions.values()
        return sum(self._statements(sdfg.prologue + sdfg.body, sdfg) for sdfg in sdfgs) <= _MAX_SMALL_GLUE

    def _statements(self, body: Body, sdfg: SDFG) -> int:
        """About how many statements of a body an optimized root would hold."""
        total = 0
        for node in body:
            total += _STATEMENTS_IN_A_CALLBACK if isinstance(node, nodes.Callback) else 1
            place = self.of(node, sdfg, True)
            if place is Place.GLUE:
                total += sum(self._statements(nested, sdfg) for nested in node.bodies)
            elif place is Place.INLINE:
                total += body_cost([node]) // 2
            if total > _MAX_SMALL_GLUE:
                break
        return total

    def is_heavy(self, body: Body) -> bool:
        """Whether a pass over the body takes so long that some calls of kernels do not show."""
        return any(map(self._is_heavy, body))

    def _is_heavy(self, node: Node) -> bool:
        if node not in self._heavy:
            self._heavy[node] = node.uses_threads or holds_whole_operation(node) or self._surely_takes_long(node)
        return self._heavy[node]

    def _surely_takes_long(self, node: Node) -> bool:
        if isinstance(node, nodes.NestedSDFG):
            return self._is_heavy_call(node.callee)
        if isinstance(node, nodes.Branch):
            return all(map(self.is_heavy, node.bodies))
        if isinstance(node, nodes.Callback):
            return not isinstance(node, (NativeCall, ObjectOperation))
        return _is_long_nest(node) or any(map(self.is_heavy, node.bodies))

    def _is_heavy_call(self, function: str) -> bool:
        return function not in self._recursive and self.is_heavy(self._program.functions[function].body)

    @cached_property
    def _recursive(self) -> frozenset[str]:
        """The functions that may call themselves."""
        functions = self._program.functions
        calls = {name: {node.callee for node in find(nodes.NestedSDFG, each.body)} for name, each in functions.items()}
        return frozenset(name for name in functions if _reaches_itself(name, calls))

    def _is_closed(self, node: Node, sdfg: SDFG) -> bool:
        """Whether a loop only computes: it ends or fails, calls no code of the user's, and hands on only scalars."""
        if node.open_labels or not all(kind in recipes.KINDS or issubclass(kind, LibraryCall) for kind in node.kinds):
            return False
        if any(call.function.implementation for call in find(ExternCall, [node])):
            return False
        liveness = self.liveness(sdfg)
        passed = liveness.entering(node) | liveness.leaving(node)
        return passed.isdisjoint(liveness.rebound(node)) and not any(isinstance(sdfg.data[x], Object) for x in passed)


def fixed_work(node: Node) -> int | None:
    """The work of a node, or None if that is not fixed or it calls other code."""
    if node.contains(nodes.While, nodes.Invocation, LibraryCall) or node.uses_threads:
        return None
    if not node.contains(nodes.Counted):
        return body_cost([node])
    if isinstance(node, nodes.Counted) and not node.extent.is_constant:
        return None
    total = 0
    for inner in (each for body in node.bodies for each in body):
        if (work := fixed_work(inner)) is None:
            return None
        total += work
    return total * max(node.extent.offset, 0) if isinstance(node, nodes.Counted) else total


def _is_long_nest(node: Node) -> bool:
    return isinstance(node, nodes.Counted) and (fixed_work(node) or 0) >= _MIN_WORK_OF_A_KERNEL


def _is_split(loop: nodes.Counted | nodes.While) -> bool:
    """Whether a loop that could be one kernel is better a loop around several."""
    if loop.uses_threads:
        return True
    statements = [each for node in loop.body for each in (node.body if isinstance(node, nodes.State) else [node])]
    if isinstance(loop, nodes.Map) or not holds(statements, nodes.Counted):
        return False
    return sum(map(_is_long_nest, statements)) >= _MIN_NESTS_TO_SPLIT


def _is_rounded_freely(nest: Node) -> bool:
    """Whether the nest has floating-point reductions, or operations that are faster if LLVM may choose their form."""
    for node in walk([nest]):
        if isinstance(node, nodes.Tasklet) and node.wcr and node.value.dtype.kind in "fc":
            return True
        operations = (each for part in node.parts if isinstance(part, Expr) for each in part.operations)
        if any(each.name in ROUNDED_FREELY for each in operations):
            return True
    return False


def _reaches_itself(start: str, calls: Mapping[str, set[str]]) -> bool:
    reached: set[str] = set()
    pending = list(calls[start])
    while pending and start not in reached:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += calls[name]
    return start in reached
