"""The traversals that skip the scopes which hold nothing for them give what the full traversals give."""

from ir.graphs import N, at, i, j, looped, mapped, store

from sdfgjit.ir.bodies import find, in_order, rewrite_bodies, rewrite_kind, rewrite_nodes, rewrite_outermost, walk
from sdfgjit.ir.nodes import Counted, Loop, Map, Tasklet

INNER = mapped(j, 0, N, store(at("A", i, j)))
NEST, PLAIN, LAST = mapped(i, 0, N, INNER), looped(i, 0, N, store(at("x", i))), mapped(i, 0, N, store(at("y", i)))
BODY = (LAST, PLAIN, NEST)


def recorder(seen):
    """A rewrite that changes nothing, and notes what it is given."""
    return lambda node: seen.append(node) or (node,)


def test_find_keeps_the_order_of_walk():
    for kind in (Map, Loop, Counted, Tasklet):
        assert list(find(kind, BODY)) == [node for node in walk(BODY) if isinstance(node, kind)]


def test_rewrite_kind_keeps_the_order_of_rewrite_nodes():
    """A rewrite draws fresh names, so the order shows in generated code, by whose text bitstreams are cached."""
    some, every = [], []
    assert rewrite_kind(BODY, Map, recorder(some)) == rewrite_nodes(BODY, recorder(every)) == BODY
    assert some == [node for node in every if isinstance(node, Map)] == [INNER, LAST, NEST]


def test_rewrite_outermost_does_not_enter_what_it_has_replaced():
    seen = []
    rewrite_outermost((looped(i, 0, N, INNER), NEST), lambda x: recorder(seen)(x) if isinstance(x, Map) else None)
    assert seen == [INNER, NEST]


def test_rewrite_bodies_skips_the_bodies_without_the_kind():
    seen = []
    rewrite_bodies(BODY, lambda body: seen.append(body) or body, holding=Map)
    assert seen == [NEST.body, BODY]


def test_in_order_leaves_no_map():
    body = in_order(BODY)
    assert not list(find(Map, body)) and len(list(find(Loop, body))) == 4 and body[1] is PLAIN
