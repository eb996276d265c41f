"""Takes the next item of an iterator over lists, through any `enumerate` and `zip`, without making their tuples."""

from sdfgjit.cpu.codegen.objects import results
from sdfgjit.cpu.codegen.objects.attempt import Attempt
from sdfgjit.cpu.scalar import Value
from sdfgjit.ir.expr import INT64
from sdfgjit.ir.objects import layout
from sdfgjit.ir.objects.shortcuts import Form, Nesting, Shape, Word

_LARGEST_COUNT = 2**63 - 1


def fits(nesting: Nesting, form: Form) -> bool:
    """Whether the form has a part for each member of the tuples that such an iterator gives."""
    if not nesting.inner:
        return True
    if form.shape is not Shape.TUPLE or len(form.parts) != len(nesting.inner) + nesting.counts:
        return False
    has_count = not nesting.counts or form.parts[0].shape is Shape.INTEGER
    return has_count and all(map(fits, nesting.inner, form.parts[nesting.counts :]))


def take(attempt: Attempt, iterator: str, nesting: Nesting, form: Form) -> None:
    """Receive the next item, which is required to be there and to have the form. Only then do the iterators move on."""
    for owner, position in _peek(attempt, iterator, nesting, form):
        attempt.store("i64", attempt.out.value(f"add i64 {position}, 1"), owner, layout.POSITION)


def _peek(attempt: Attempt, iterator: str, nesting: Nesting, form: Form) -> list[tuple[str, str]]:
    """Receive the next item. Returns each iterator that keeps a position, with that."""
    if not nesting.inner:
        attempt.require(attempt.is_a(iterator, attempt.word(Word.LIST_ITERATOR)))
        items = attempt.present(attempt.load("ptr", iterator, layout.ITERATED))
        position = attempt.load("i64", iterator, layout.POSITION)
        attempt.require_that(f"icmp ult i64 {position}, {attempt.load('i64', items, layout.SIZE)}")
        place = attempt.values.word(attempt.load("ptr", items, layout.LIST_ITEMS), position)
        results.receive(attempt, form, attempt.load("ptr", place))
        return [(iterator, position)]
    attempt.require(attempt.is_a(iterator, attempt.variable("PyEnum_Type" if nesting.counts else "PyZip_Type")))
    inner = attempt.load("ptr", iterator, layout.ITERATED)
    if nesting.counts:
        count = attempt.load("i64", iterator, layout.POSITION)
        attempt.require_that(f"icmp ne i64 {count}, {_LARGEST_COUNT}")
        results.give(attempt, form.parts[0].places[0], Value(INT64, (count,)))
        return [(iterator, count), *_peek(attempt, inner, nesting.inner[0], form.parts[1])]
    attempt.require_that(f"icmp eq i64 {attempt.load('i64', inner, layout.SIZE)}, {len(nesting.inner)}")
    moved = []
    for k, (each, part) in enumerate(zip(nesting.inner, form.parts, strict=True)):
        moved += _peek(attempt, attempt.load("ptr", inner, layout.TUPLE_ITEMS + layout.WORD * k), each, part)
    return moved
