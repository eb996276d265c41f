"""The parts of the tracer's builder, each by itself."""

import numpy as np
import pytest

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.graph import Edge
from sdfgjit.frontend.core.retracing import Retrace, Treatment
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import FLOAT64, INT64, at_most, constant
from sdfgjit.ir.index import as_index

FOUR = [as_index(4)]


@pytest.fixture
def b():
    return Builder(())


def stored_names(draft):
    return [node.output.container for node in draft.finished()]


def test_a_reserved_place_takes_nodes_later(b):
    place = b.reserve()
    b.variable(constant(1, INT64), "second")
    with b.into(place):
        b.variable(constant(1, INT64), "first")
    assert stored_names(b.draft) == ["first", "second"]


def test_rolling_back_undoes_nodes_facts_jumps_and_deferred_arrays(b):
    n = b.load_index(constant(1, INT64))
    start = b.checkpoint()
    b.variable(constant(1, INT64), "undone")
    b.facts.learn(at_most(5, n))
    b.remember("key", 1)
    b.open_jumps += (Edge(b.reserve(), {}, "label"),)
    array = arrays.deferred(b, FLOAT64, FOUR, arrays.everywhere(constant(0, FLOAT64)))
    assert b.facts.prove(at_most(4, n)) and b.deferred.pending() == [array]

    b.roll_back(start)
    assert [type(node) for node in b.draft.finished()] == [nodes.Assign]
    assert not b.facts.prove(at_most(4, n))
    assert (b.recall("key"), b.open_jumps, b.deferred.pending()) == (None, (), [])


def test_what_is_learnt_in_another_draft_stays_there(b):
    n = b.load_index(constant(1, INT64))
    b.remember("outer", 1)
    with b.into(None, at_most(5, n)):
        b.remember("inner", 2)
        assert b.facts.prove(at_most(4, n)) and b.recall("outer") == 1
    assert not b.facts.prove(at_most(4, n)) and b.recall("inner") is None


def test_only_a_draft_that_is_kept_gives_its_retrace_hint(b):
    with b.control_flow() as kept:
        b.reserve().retrace_hint = Treatment.POLL, "kept"
    b.emit(nodes.While(()), kept)
    with b.control_flow():
        b.reserve().retrace_hint = Treatment.POLL, "thrown away"
    assert list(b.draft.retrace_hints()) == [(Treatment.POLL, "kept")]


def test_the_last_entry_is_dropped_only_right_after_its_place():
    draft = Draft()
    place = draft.include(Draft())
    draft.add(nodes.Break("one"))
    draft.add(nodes.Break("two"))
    assert not draft.drop_last_after(place)
    draft.cut(2)
    assert draft.drop_last_after(place) and draft.finished() == ()


def test_a_store_through_an_alias_changes_what_is_older(b):
    old = b.allocate(FLOAT64, FOUR)
    moment = b.now()
    new = b.allocate(FLOAT64, FOUR)
    arrays.fill(b, new, arrays.everywhere(constant(0, FLOAT64)))
    assert not b.changes.has_any_since(moment)
    b.aliases.link(new.container, [old.container])
    assert b.changes.has_any_since(moment)


def test_a_forbidden_change_raises(b):
    old = b.allocate(np.dtype(float), FOUR)
    b.changes.forbidden["reason"] = b.now(), Retrace((Treatment.WHOLE, "site"))
    b.variable(constant(1, INT64), "harmless")
    with pytest.raises(Retrace):
        arrays.fill(b, old, arrays.everywhere(constant(0, FLOAT64)))


def test_a_hint_is_required_only_once():
    with pytest.raises(Retrace) as raised:
        Builder(()).require_hint(Treatment.VOLATILE, "name")
    again = Builder((), raised.value.retrace_hints)
    again.require_hint(Treatment.VOLATILE, "name")
    assert again.has_hint(Treatment.VOLATILE, "name") and not again.has_hint(Treatment.VOLATILE, "other")
