"""Each primitive on small bodies: the interpreter must get the same arrays afterwards, or the primitive must refuse."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.analysis.validation import validate
from sdfgjit.errors import Refused
from sdfgjit.ir.data import Array, Scalar
from sdfgjit.ir.expr import FALSE, INT64, Read, index_value, operation
from sdfgjit.ir.index import ONE, ZERO, as_index, ceil_div, maximum, minimum, symbol
from sdfgjit.ir.interpreter import interpret
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Branch, Check, Failure, Loop, Map, Tasklet
from sdfgjit.ir.sdfg import SDFG, Parameter
from sdfgjit.passes.primitives.expansion import expand
from sdfgjit.passes.primitives.ranges import shift, split, unroll
from sdfgjit.passes.primitives.reordering import distribute, fuse, interchange, tile

N, I, J = map(symbol, "nij")  # noqa: E741
SIDE, NOTHING = as_index(32), frozenset()
ARGUMENTS = {"n": Scalar(INT64, transient=False)} | {
    name: replace(Array.dense(INT64, [SIDE] * rank), transient=False) for name, rank in {"a": 1, "b": 1, "m": 2}.items()
}
DEPENDENCES = Dependences(SDFG("", ARGUMENTS, {}, ()))


def at(name, *subset):
    return Read(INT64, Memlet.element(name, subset))


def store(target, *terms):
    """`target = target + terms`, so that an iteration which runs twice or never shows."""
    value = target
    for term in terms:
        value = operation("add", INT64, value, term)
    return Tasklet(target.memlet, value)


def outcome(body, n):
    sdfg = SDFG("test", ARGUMENTS, {"n": Parameter("n")}, tuple(body))
    validate(sdfg)
    rng = np.random.default_rng(0)
    arrays = {"a": rng.integers(1, 99, 32), "b": rng.integers(1, 99, 32), "m": rng.integers(1, 99, (32, 32))}
    interpret(sdfg, {"n": np.int64(n), **arrays})
    return {name: array.tolist() for name, array in arrays.items()}


def assert_equivalent(before, after):
    for n in (-3, 0, 1, 2, 4, 7, 8):
        assert outcome(after, n) == outcome(before, n), n


RECURRENCE = Loop("i", ONE, N, (store(at("a", I), at("a", I - 1)),))


def test_ceil_div_rounds_up():
    for n, by in product(range(-7, 8), (1, 2, 5)):
        assert ceil_div(N, by).evaluate({"n": n}) == ceil_div(N, I).evaluate({"n": n, "i": by}) == -(-n // by)


@pytest.mark.parametrize("size", [1, 3, maximum(N // 2, 1)])
def test_split_keeps_the_iterations_and_their_order(size):
    strips, strip = split(RECURRENCE, size, "strip")
    assert strips.body == (strip,) and type(strips) is Loop
    assert_equivalent([RECURRENCE], [strips])


@pytest.mark.parametrize("offset", [2, -1, N])
def test_shift_renumbers(offset):
    shifted = shift(RECURRENCE, offset, "j")
    assert (shifted.symbol, shifted.start) == ("j", ONE + offset)
    assert_equivalent([RECURRENCE], [shifted])


def test_unroll_gives_each_copy_its_own_scalars_and_leaves_a_remainder():
    loop = replace(RECURRENCE, body=(Tasklet(at("t").memlet, at("a", I - 1)), store(at("a", I), at("t"))))
    groups, remainder = unroll(loop, 3, "group", frozenset({"t"}), Names(["i", "t"]))
    assert len(groups.body) == 6 and len(groups.writes) == 4 and remainder.body == loop.body
    assert_equivalent([loop], [groups, remainder])


@pytest.mark.parametrize(("trips", "kinds"), [(3, [Tasklet] * 3), (4, [Tasklet] * 3 + [Loop]), (6, [Loop])])
def test_unroll_leaves_no_needless_loop(trips, kinds):
    loop = replace(RECURRENCE, stop=ONE + trips)
    unrolled = unroll(loop, 3, "group", NOTHING, Names(["i"]))
    assert list(map(type, unrolled)) == kinds
    assert_equivalent([loop], unrolled)


PRODUCER = Map("i", ZERO, N, (store(at("a", I), index_value(I)),))
READS_AHEAD = Map("j", ZERO, N, (store(at("b", J), at("a", J + 1)),))


def test_fuse_aligns_the_starts_of_equal_extents():
    consumer = Map("j", ONE, N + 1, (store(at("b", J), at("a", J - 1)),))
    fused = fuse(PRODUCER, consumer, DEPENDENCES)
    assert not fused.contains(Branch)
    assert_equivalent([PRODUCER, consumer], [fused])


def test_fuse_needs_the_shift_that_lines_a_dependence_up():
    with pytest.raises(Refused, match=r"the first touches a\[i\] and the second a\[i \+ 1\]"):
        fuse(PRODUCER, READS_AHEAD, DEPENDENCES)
    fused = fuse(PRODUCER, READS_AHEAD, DEPENDENCES, ONE)
    assert (fused.start, fused.stop) == (ZERO, N + 1)
    assert_equivalent([PRODUCER, READS_AHEAD], [fused])


CHECK = Check(FALSE, Failure(ValueError, ""))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: fuse(PRODUCER, replace(READS_AHEAD, body=(CHECK,)), DEPENDENCES),
        lambda: distribute(replace(RECURRENCE, body=(CHECK, CHECK)), [(CHECK,), (CHECK,)], NOTHING, DEPENDENCES),
        lambda: interchange(RECURRENCE, Loop("j", ZERO, N, (CHECK,)), NOTHING, DEPENDENCES),
    ],
)
def test_nothing_is_reordered_around_an_exception(attempt):
    with pytest.raises(Refused, match="may raise"):
        attempt()


def test_distribute_allows_a_dependence_forwards_but_not_backwards():
    first, second = (store(at("a", I), at("a", I - 1)),), (store(at("b", I), at("a", I - 1)),)
    loop = replace(RECURRENCE, body=first + second)
    one, empty, other = distribute(loop, [first, (), second], NOTHING, DEPENDENCES)
    assert empty == ()
    assert_equivalent([loop], one + other)
    with pytest.raises(Refused, match="an earlier part depends"):
        distribute(replace(loop, body=second + first), [second, first], NOTHING, DEPENDENCES)


def test_a_scalar_has_to_be_expanded_before_its_loop_is_distributed():
    loop = replace(RECURRENCE, body=(Tasklet(at("t").memlet, at("b", I)), store(at("a", I), at("a", I - 1), at("t"))))
    with pytest.raises(Refused, match="`t` passes from one part to another"):
        distribute(loop, [loop.body[:1], loop.body[1:]], frozenset({"t"}), DEPENDENCES)
    allocation, body = expand(loop.body, "t", Scalar(INT64), "ts", [I - 1], [maximum(loop.extent, 0)])
    one, other = distribute(replace(loop, body=body), [body[:1], body[1:]], NOTHING, DEPENDENCES)
    assert_equivalent([loop], [allocation, *one, *other])


def test_expanding_an_array_adds_its_fastest_axis():
    allocation, (moved,) = expand(
        (store(at("m", I, J)),), "m", Array.dense(INT64, [N, N], [1, 0]), "wide", [ONE], [SIDE]
    )
    assert allocation.data.order == (1, 0, 2) and str(moved.output) == "wide[i, j, 1]"


@pytest.mark.parametrize("kind", [Loop, Map])
@pytest.mark.parametrize(
    ("start", "stop"),
    [
        (ZERO, N),
        (ZERO, I),
        (I, N),
        (I, I + 3),
        (ZERO, N - I),
        (2 * I, 3 * I + 1),
        (maximum(I - 2, 0), minimum(I + 3, N)),
        (as_index(3), I + N),
        (N // 2, I),
        (I + 1, I),
    ],
    ids=str,
)
def test_interchange_covers_the_same_points(kind, start, stop):
    inner = kind("j", start, stop, (store(at("m", I, J), index_value(1)),))
    outer = kind("i", ONE, N, (inner,))
    swapped = interchange(outer, inner, NOTHING, DEPENDENCES)
    assert (swapped.symbol, swapped.body[0].symbol) == ("j", "i")
    assert_equivalent([outer], [swapped])


def test_interchange_keeps_the_order_of_a_triangles_dependences():
    def swapped(column):
        inner = Loop("j", ONE, I + 1, (store(at("m", I, J), at("m", I - 1, column), at("m", I, J - 1)),))
        outer = Loop("i", ONE, N, (inner,))
        assert_equivalent([outer], [interchange(outer, inner, NOTHING, DEPENDENCES)])

    swapped(J - 1)
    with pytest.raises(Refused, match="reverse a dependence"):
        swapped(J + 1)


def test_a_map_over_strips_becomes_a_loop_inside_its_strip():
    strips, strip = split(PRODUCER, 3, "j")
    swapped = interchange(strips, strip, NOTHING, DEPENDENCES)
    assert (type(swapped), type(swapped.body[0])) == (Map, Loop)
    assert_equivalent([PRODUCER], [swapped])


@pytest.mark.parametrize("stop", [I * I, I * N, I // 2])
def test_interchange_refuses_a_range_that_is_not_affine(stop):
    inner = Map("j", ZERO, stop, (store(at("m", I, J)),))
    with pytest.raises(Refused, match="does not move evenly with i"):
        interchange(Map("i", ZERO, N, (inner,)), inner, NOTHING, DEPENDENCES)


@pytest.mark.parametrize("sizes", [[3, 2], [None, 3], [2]])
def test_tile_covers_the_same_points(sizes):
    nest = Map("i", ONE, N, (Map("j", ZERO, N + 1, (store(at("m", I, J), index_value(1)),)),))
    assert_equivalent([nest], tile(nest, sizes, Names(["i", "j"])))
