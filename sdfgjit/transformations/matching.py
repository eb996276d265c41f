"""The base class of transformations, and the matching of their patterns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, cast

from sdfgjit.analysis.dependence import Dependences, allocated_in, touched
from sdfgjit.errors import ExtensionError, Refused, SourceLine
from sdfgjit.ir.bodies import rewrite_kind
from sdfgjit.ir.index import Index, maximum, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Counted, Node, State
from sdfgjit.ir.printer import format_node
from sdfgjit.ir.sdfg import SDFG, S
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.machine import MachineModel
from sdfgjit.passes.manager import validate_after
from sdfgjit.passes.pipeline import PASSES

# For each scope on the way to a body: its position, and which of its bodies.
Path = tuple[tuple[int, int], ...]

TRANSFORMATIONS: dict[str, type[Transformation]] = {}
_MOST_ROUNDS = 1000


class Transformation:
    """The base class of transformations. A subclass is known by its name, and its constructor takes the options.

    `pattern` has the types of nodes that follow each other in one body; nodes of the `skipped` types between them
    move ahead. If it is empty, there is one match, which holds the whole body.
    """

    pattern: ClassVar[tuple[type[Node] | tuple[type[Node], ...], ...]] = ()
    skipped: ClassVar[tuple[type[Node], ...]] = (Alloc,)
    # Whether `apply_all` also matches what it has just made, until nothing is left.
    repeats: ClassVar[bool] = False
    _schedules = False  # Whether it applies to an SDFG that has a stage.
    _afterwards: ClassVar[tuple[str, ...]] = ()  # The passes that tidy its result.

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_"):
            TRANSFORMATIONS[cls.__name__] = cls

    def rewrite(self, match: Match) -> Iterable[Node]:
        """The nodes that replace `match.nodes`. Raise `Refused` if that would be wrong."""
        raise NotImplementedError(f"{type(self).__name__} needs a `rewrite` method")

    def __str__(self) -> str:
        return type(self).__name__

    def _apply(self, match: Match) -> SDFG:
        """The whole SDFG after one match. Ours override this where they change more than the matched nodes."""
        return match._replaced(self.rewrite(match))

    def _spans(self, body: Body) -> Iterator[Sequence[int]]:
        """The positions of each match's nodes."""
        skipped = tuple(kind for kind in self.skipped if kind not in self.pattern)
        positions = [k for k, node in enumerate(body) if not isinstance(node, skipped)]
        for first in range(len(positions) - len(self.pattern) + 1):
            span = positions[first : first + len(self.pattern)]
            if all(isinstance(body[k], kind) for k, kind in zip(span, self.pattern, strict=True)):
                yield span


@dataclass(frozen=True, eq=False, repr=False)
class Match:
    """A place where a transformation's pattern stands. If it cannot be applied there, `refusal` says why."""

    transformation: Transformation
    sdfg: SDFG
    _machine: MachineModel
    _path: Path
    _span: Sequence[int]
    _origin: SDFG | None = None
    refusal: str | None = field(default=None, kw_only=True)

    @cached_property
    def parents(self) -> tuple[Node, ...]:
        """The scopes around the match, outermost first."""
        found, body = [], self.sdfg.body
        for position, arm in self._path:
            found.append(body[position])
            body = body[position].bodies[arm]
        return tuple(found)

    @property
    def nodes(self) -> tuple[Any, ...]:
        """The matched nodes, in program order."""
        return tuple(self._body[k] for k in self._span)

    @property
    def line(self) -> SourceLine | None:
        """The source line of the first matched node that has one."""
        return next((node.line for node in self.nodes if node.line), None)

    @cached_property
    def used_elsewhere(self) -> frozenset[str]:
        """The arguments, and the containers that other nodes allocate or touch."""
        return touched(self._rest) | self.sdfg.external

    @cached_property
    def private(self) -> frozenset[str]:
        """The transient arrays that no other node touches, except to allocate them."""
        return allocated_in(self.sdfg.body) - touched(rewrite_kind(self._rest, Alloc, lambda _: ()))

    def may_overlap(self, one: Memlet, other: Memlet) -> bool:
        """Whether the containers of two memlets may share memory."""
        return other.container in self.dependences.aliases.sharing((one.container,))

    def stacked(self, memlet: Memlet, scope: Counted, axis: int) -> Memlet:
        """The memlet of all iterations of a scope, which become a new axis."""
        if any(scope.symbol in extent.symbols for extent in memlet.shape):
            raise Refused(f"the shape of {memlet} depends on {scope.symbol}")
        if any(index.coefficient(scope.symbol) is None for index in memlet.subset):
            raise Refused(f"{memlet} does not move evenly with {scope.symbol}")
        is_extent = any(scope.extent in data.shape for data in self.sdfg.data.values() if not data.transient)
        shape, position = list(memlet.shape), list(axes(len(memlet.shape) + 1))
        shape.insert(axis, scope.extent if is_extent else maximum(scope.extent, 0))
        moved = {scope.symbol: position.pop(axis) + scope.start}
        return memlet.view(position, shape).substitute(moved)

    @property
    def dependences(self) -> Dependences:
        """The dependence queries for `sdfg`."""
        return self._context.dependences

    def new_symbol(self, hint: str) -> Index:
        """An index that is a fresh symbol."""
        return symbol(self.sdfg.names.fresh(hint))

    def _replaced(self, nodes: Iterable[Node]) -> SDFG:
        """The SDFG with new nodes for the matched ones. Skipped nodes from between those come first."""
        body, span, new = self._body, self._span, tuple(nodes)
        for node in new:
            if not isinstance(node, Node):
                raise ExtensionError(f"{self.transformation}.rewrite gave {node!r}, which is not a node")
        first, last = (span[0], span[-1]) if span else (0, -1)
        ahead = tuple(body[k] for k in range(first, last) if k not in span)
        for allocation in ahead:
            passed = (body[k] for k in span if k < body.index(allocation))
            if not all(self.dependences.commute(node, allocation) for node in passed):
                raise Refused(f"`{format_node(allocation)}` has to stay between them")
        return self.sdfg.with_body(self._in_place((*body[:first], *ahead, *new, *body[last + 1 :])))

    def __repr__(self) -> str:
        text = str(self.transformation)
        if self.transformation.pattern:
            text += " at " + " and ".join(f"`{format_node(node)}`" for node in self.nodes)
            text += f" ({self.line})" if self.line else ""
        return f"{text}: {self.refusal}" if self.refusal else text

    @cached_property
    def _context(self) -> PassContext:
        return PassContext(self.sdfg, self._machine)

    @cached_property
    def _rest(self) -> Body:
        """The SDFG's prologue and body, without the matched nodes."""
        return self.sdfg.prologue + self._in_place(node for k, node in enumerate(self._body) if k not in self._span)

    @property
    def _body(self) -> Body:
        """The body that holds the matched nodes."""
        return self.parents[-1].bodies[self._path[-1][1]] if self._path else self.sdfg.body

    def _in_place(self, nodes: Iterable[Node]) -> Body:
        """The SDFG's body, with these for the body that holds the match."""
        body = tuple(nodes)
        for depth in reversed(range(len(self._path))):
            (position, arm), scope = self._path[depth], self.parents[depth]
            around = self.parents[depth - 1].bodies[self._path[depth - 1][1]] if depth else self.sdfg.body
            changes: dict[str, Any] = {scope.BODIES[arm]: body}
            body = (*around[:position], replace(scope, **changes), *around[position + 1 :])
        return body


def candidates(sdfg: SDFG, transformation: Transformation, machine: MachineModel) -> list[Match]:
    """Every place where the pattern stands, in program order. Each has been tried, and has its refusal if it failed."""
    found, trial = [], _opened(sdfg, transformation)
    for match in _places(trial, transformation, machine):
        try:
            _rewritten(match)
        except Refused as refused:
            match = replace(match, refusal=str(refused))
        found.append(replace(match, _origin=sdfg))
    return found


def apply_match(sdfg: S, match: Match) -> S:
    """The SDFG after one of its own matches."""
    if match._origin is not sdfg:
        raise ValueError("the match was found in another SDFG; each transformation gives a new one, so list them again")
    result = _rewritten(replace(match, sdfg=_opened(sdfg, match.transformation)))
    return cast(S, _finished(result, match.transformation, match._machine))


def apply_everywhere(sdfg: S, transformation: Transformation, machine: MachineModel) -> S:
    """The SDFG after every match that is not refused, or the same SDFG if there is none."""
    result = first = cast(SDFG, _opened(sdfg, transformation))
    for _ in range(_MOST_ROUNDS):
        before = result
        # Last first, so that the places still to come stay where they are.
        for match in reversed(list(_places(before, transformation, machine))):
            current = replace(match, sdfg=result)
            if not transformation.pattern or list(match._span) in map(list, transformation._spans(current._body)):
                try:
                    result = _rewritten(current)
                except Refused:
                    continue
        if result is before or not transformation.repeats:
            return sdfg if result is first else cast(S, _finished(result, transformation, machine))
    raise ExtensionError(f"{type(transformation).__name__} still matches after {_MOST_ROUNDS} rounds")


def _rewritten(match: Match) -> SDFG:
    """The SDFG after the match, not yet tidied or validated."""
    if match.sdfg.stage and not match.transformation._schedules:
        raise Refused("the SDFG is already scheduled; start from `to_sdfg(..., optimize=False)`")
    return match.transformation._apply(match)


def _opened(sdfg: S, transformation: Transformation) -> S:
    """The SDFG without states, which patterns see across. Its names are a copy, so that the original stays as it is."""
    body = rewrite_kind(sdfg.body, State, lambda state: state.body)
    return replace(sdfg, body=body if transformation.pattern else sdfg.body, names=Names(sdfg.names))


def _places(sdfg: SDFG, transformation: Transformation, machine: MachineModel) -> Iterator[Match]:
    """The untried matches, in program order."""

    def visit(body: Body, path: Path) -> Iterator[Match]:
        spans = {span[0]: span for span in transformation._spans(body)}
        for position, node in enumerate(body):
            if position in spans:
                yield Match(transformation, sdfg, machine, path, spans[position])
            for arm, nested in enumerate(node.bodies):
                yield from visit(nested, (*path, (position, arm)))

    if not transformation.pattern:
        return iter([Match(transformation, sdfg, machine, (), range(len(sdfg.body)))])
    return visit(sdfg.body, ())


def _finished(result: SDFG, transformation: Transformation, machine: MachineModel) -> SDFG:
    """A transformation's result, tidied and validated."""
    result = PASSES.only(*transformation._afterwards).run(result, machine, validates=False)
    validate_after(str(transformation), result)
    return result
