"""Stores a new array over a transient of the same layout that dies as the new one is computed."""

from collections.abc import Iterator, Sequence

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import may_overwrite, touched
from sdfgjit.ir.bodies import perfect_nest, renamed
from sdfgjit.ir.expr import Read
from sdfgjit.ir.nodes import PYTHON, Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, rewrite_scopes


def reuse_buffers(sdfg: SDFG) -> SDFG:
    aliases = Aliases(sdfg)
    classes, lent = aliases.classes(), aliases.roots(PYTHON)

    def rewrite(body: Body, outside: Outside) -> Body:
        nonlocal lent
        for new in [node for node in body if isinstance(node, Alloc) and node.container not in outside]:
            position = body.index(new)
            before, after = body[:position], body[position + 1 :]
            for old in worthwhile_donors(new, before, after):
                views = {name for name, group in classes.items() if group == classes.get(old)} - {old}
                if (outside | lent).isdisjoint({old, *views}) and is_legal(old, views, new.container, after):
                    _join(classes, old, new.container)
                    lent |= {old} if new.container in lent else set()
                    body = (*before, *(n for n in renamed(after, new.container, old) if not _copies_onto_itself(n)))
                    break
        return body

    return rewrite_scopes(sdfg, rewrite)


def worthwhile_donors(new: Alloc, before: Body, after: Body) -> Iterator[str]:
    """The arrays like the new one that its first map reads, so that the store finds them in the cache."""
    first = next((node for node in after if new.container in node.reads | node.writes), None)
    if isinstance(first, Map):
        alike = (node.container for node in before if isinstance(node, Alloc) and node.data == new.data)
        yield from (name for name in alike if name in first.reads)


def is_legal(old: str, views: set[str], new: str, after: Sequence[Node]) -> bool:
    """Once an element of the new array is stored, nothing may use that of the old, by name or through a view."""
    start = next(k for k, node in enumerate(after) if new in node.reads | node.writes)
    first, later = after[start], touched(tuple(after[start + 1 :]))
    return (
        old not in later
        and views.isdisjoint(later | first.reads | first.writes)
        and not may_overwrite((first,), new, old)
    )


def _join(classes: dict[str, str], old: str, new: str) -> None:
    """The views of the new array become views of the old."""
    group, former = classes.setdefault(old, old), classes.get(new)
    classes.update({name: group for name in classes if classes[name] == former})


def _copies_onto_itself(node: Node) -> bool:
    match perfect_nest(node, Map)[1]:
        case (Tasklet(wcr=None, value=Read() as value) as store,):
            return value.memlet is store.output
    return False
