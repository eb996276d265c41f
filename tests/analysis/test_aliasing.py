"""Which containers may share memory."""

from ir.graphs import N, at, graph, i, looped, read, store

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.data import Array, Reference
from sdfgjit.ir.expr import FLOAT64
from sdfgjit.ir.index import ONE
from sdfgjit.ir.nodes import Alloc, Bind

ALLOCATE = Alloc("t", Array.dense(FLOAT64, (N,)))


def bind(name, source):
    return Bind(name, Reference(FLOAT64, (N,), (ONE,)), at(source, 0))


def test_arguments_share_only_within_their_overlapping_set():
    assert Aliases(graph()).sharing(["x"]) == {"x"}
    aliases = Aliases(graph(overlapping=(frozenset("xy"),)))
    assert (aliases.sharing(["x"]), aliases.sharing(["A"])) == ({"x", "y"}, {"A"})
    assert aliases.written_arguments((store(at("x", 0)),)) == {"x", "y"}


def test_references_to_different_arguments_stay_apart():
    aliases = Aliases(graph(bind("p", "x"), bind("q", "y")))
    assert (aliases.sharing(["p"]), aliases.sharing(["y"])) == ({"p", "x"}, {"q", "y"})
    classes = aliases.classes()
    assert classes["p"] == classes["x"] != classes["q"] == classes["y"]


def test_a_rotation_in_a_loop_reaches_every_buffer():
    rotate = looped(i, 0, N, bind("spare", "p"), bind("p", "q"), bind("q", "r"), bind("r", "spare"))
    aliases = Aliases(graph(ALLOCATE, bind("p", "x"), bind("q", "y"), bind("r", "t"), rotate))
    assert all(aliases.roots(name) == {"x", "y", "t"} for name in ("p", "q", "r", "spare"))
    assert aliases.visible(["p"]) == {"x", "y"}
    assert len(set(aliases.classes().values())) == 1
    assert not aliases.is_shared("A")


def test_only_a_store_through_a_reference_writes_its_argument():
    sdfg = graph(bind("p", "x"), bind("q", "y"), store(at("p", 0), read("q", 0)))
    assert Aliases(sdfg).written_arguments(sdfg.body) == {"x"}


def test_a_transient_is_unshared_until_it_is_bound():
    fill = store(at("t", 0), read("p", 1))
    before = Aliases(graph(bind("p", "x"), looped(i, 0, N, ALLOCATE, fill, bind("p", "t"))))
    after = Aliases(graph(bind("p", "x"), looped(i, 0, N, ALLOCATE, bind("p", "t"), fill)))
    assert (before.sharing(["t"]), after.sharing(["t"])) == ({"t"}, {"t", "p"})
