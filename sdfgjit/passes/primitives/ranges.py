"""The primitives that renumber or regroup a scope's iterations and keep their order, and so are always legal."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.expr import TRUE, all_of, at_most
from sdfgjit.ir.index import ONE, ZERO, Index, ceil_div, maximum, minimum, symbol
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body, Branch, Counted, Node
from sdfgjit.passes.primitives.scopes import private_copy

C = TypeVar("C", bound=Counted)
# Makes one body of the copies of an unrolled one.
Join = Callable[[list[Body]], Iterable[Node]]


def split(scope: C, size: Index | int, name: str) -> tuple[C, C]:
    """Strip-mine a scope. Returns the scope over the strips, whose symbol is `name`, and the one strip that it holds.

    map i in 0:n    ->    map name in 0:ceil_div(n, size):
                            map i in size*name:min(size*name + size, n)
    """
    start = scope.start + symbol(name) * size
    strip = replace(scope, start=start, stop=minimum(start + size, scope.stop))
    return type(scope)(name, ZERO, ceil_div(scope.extent, size), (strip,), line=scope.line), strip


def shift(scope: C, offset: Index | int, name: str | None = None) -> C:
    """The scope with its iterations numbered `offset` higher, and with `name` for its symbol if that is given.

    map i in 0:n:    ->    map i in 2:n + 2:
      a[i] = 0               a[i - 2] = 0
    """
    name = name or scope.symbol
    body = substitute(scope.body, {scope.symbol: symbol(name) - offset})
    return replace(scope, symbol=name, start=scope.start + offset, stop=scope.stop + offset, body=body)


def overlay(scopes: Sequence[C]) -> tuple[C, list[Body]]:
    """One scope over the ranges of several, and for each of those its body, guarded to run only in its own range.

    The scopes must have one symbol, and their ends may differ only by constants. The new scope holds all the guarded
    bodies in turn; whether that order is legal is for the caller to ask.
    """
    start = min((each.start for each in scopes), key=lambda index: index.offset)
    stop = max((each.stop for each in scopes), key=lambda index: index.offset)
    position, parts = symbol(scopes[0].symbol), []
    for each in scopes:
        has_begun = TRUE if each.start is start else at_most(each.start, position)
        goes_on = TRUE if each.stop is stop else at_most(position + 1, each.stop)
        is_inside = all_of(has_begun, goes_on)
        parts.append(each.body if is_inside is TRUE else (Branch(is_inside, each.body, line=scopes[0].line),))
    return replace(scopes[0], start=start, stop=stop, body=tuple(chain(*parts))), parts


def in_whole_groups(scope: Counted, size: int, name: str, group_body: Callable[[Index], Iterable[Node]]) -> Body:
    """A scope over whole groups of `size` iterations, and then the original over the iterations that remain.

    `group_body` gives the nodes for one group, from the group's first iteration.
    """
    count = maximum(scope.extent, 0) // size
    if count is ONE:
        groups = tuple(group_body(scope.start))
    else:
        body = tuple(group_body(scope.start + symbol(name) * size))
        groups = (replace(scope, symbol=name, start=ZERO, stop=count, body=body),)
    remainder = replace(scope, start=scope.start + count * size)
    return groups if remainder.extent is ZERO else (*groups, remainder)


def unroll(
    scope: Counted, factor: int, name: str, private: frozenset[str], names: Names, join: Join = chain.from_iterable
) -> Body:
    """The scope with `factor` copies of its body in each iteration, each with its own `private` containers.

    The new scope's symbol is `name`. By default the copies follow each other. A caller that gives another way to
    `join` them answers for its legality.

        loop i in 0:n:    ->    loop name in 0:n // 2:
          a[i] = 0                a[2*name] = 0
                                  a[2*name + 1] = 0
                                loop i in 2*(n // 2):n:
                                  a[i] = 0
    """

    def copies(first: Index) -> Iterable[Node]:
        return join([private_copy(scope.body, {scope.symbol: first + k}, private, names) for k in range(factor)])

    return in_whole_groups(scope, factor, name, copies)
