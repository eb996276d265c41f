"""Dependence queries, against an enumeration of all pairs of iterations."""

import itertools
import operator
from random import Random

import pytest
from ir.graphs import N, at, graph, i, j, looped, mapped, read, store

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.expr import INT64, at_most, cast, index_value
from sdfgjit.ir.index import ZERO, as_index, minimum, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Assign, Break, Check, Failure

RELATIONS = {"<": operator.lt, ">": operator.gt, "=": operator.eq, "!=": operator.ne, "*": lambda *_: True}
AFFINE = [i, i, j, j, i + j, i - j, 2 * i, 2 * j, 4 - i, ZERO, i // 2, j % 2, minimum(i, j)]
CHECK = Check(at_most(2, N), Failure(IndexError, ""))
k = symbol("k")


def query(random, indices, size):
    """A random pair of accesses in a nest: the answer, the truth, and a description."""
    start, stop = random.choice([(ZERO, size), (ZERO, i), (i + 1, size), (i, i + 2), (size, size)])
    written, other = ([random.choice(indices) + random.choice([0, 0, 1, -1]) for _ in "ij"] for _ in range(2))
    if random.random() < 0.4:
        other = [index + random.choice([0, 0, 1, -1]) for index in written]
    first, second = store(at("A", *written)), store(at("s"), read("A", *other))
    inner = looped(j, start, stop, first, second)
    outer = looped(i, 0, size, inner)
    relations = random.choices(list(RELATIONS), k=2)
    scopes = list(zip((outer, inner), relations, strict=True))
    answer = Dependences(graph(outer)).conflict((first,), (second,), scopes)

    rows = [{"N": 5, "i": row} for row in range(5)]
    points = [row | {"j": column} for row in rows for column in range(start.evaluate(row), stop.evaluate(row))]
    truth = any(
        all(RELATIONS[relation](one[name], two[name]) for name, relation in zip("ij", relations, strict=True))
        and all(left.evaluate(one) == right.evaluate(two) for left, right in zip(written, other, strict=True))
        for one, two in itertools.product(points, repeat=2)
    )
    return answer, truth, f"{relations} in {graph(outer)}"


def test_affine_queries_are_exact():
    results = [query(Random(seed), AFFINE, as_index(5)) for seed in range(600)]
    assert [text for answer, truth, text in results if answer != truth] == []
    assert 100 < sum(truth for _, truth, _ in results) < 500


def test_other_queries_miss_no_dependence():
    results = [query(Random(seed), [*AFFINE, i * j, i * i, N * i + j, i // (j + 1), N - j], N) for seed in range(600)]
    assert [text for answer, truth, text in results if truth and not answer] == []
    assert sum(not answer for answer, _, _ in results) > 100


@pytest.mark.parametrize(
    ("body", "carried"),
    [
        ([store(at("x", i), read("x", i))], False),
        ([store(at("x", i), read("x", i - 1))], True),
        ([store(at("x", i), read("x", i + 1))], True),
        ([store(at("x", 2 * i), read("x", 2 * i + 3))], False),
        ([store(at("x", i), read("x", i + N))], False),
        ([store(at("x", 0), read("y", i), "add")], False),
        ([store(at("x", 0), wcr="add"), store(at("x", 0), wcr="maximum")], True),
        ([store(at("x", 0), wcr="add"), store(at("y", i), read("x", 0))], True),
        ([store(at("s"), read("x", i))], True),
        ([mapped(j, 0, i, store(at("A", i, j), read("A", j, i)))], False),
        ([mapped(j, 0, N, store(at("A", i, j), read("A", j, i)))], True),
        ([Assign("k", cast(read("y", i), INT64)), store(at("x", k))], True),
        ([Assign("k", cast(read("y", i), INT64)), store(at("x", i + k))], True),
        ([Assign("k", cast(read("y", i), INT64)), store(at("A", i, k))], False),
    ],
)
def test_what_a_loop_carries(body, carried):
    loop = looped(i, 0, N, *body)
    assert Dependences(graph(loop)).carries([loop], loop.body) == carried


def test_overlapping_arguments_always_conflict():
    loop = looped(i, 0, N, store(at("x", i), read("y", i)))
    assert not Dependences(graph(loop)).carries([loop], loop.body)
    assert Dependences(graph(loop, overlapping=(frozenset("xy"),))).carries([loop], loop.body)


@pytest.mark.parametrize(
    ("first", "second", "commute"),
    [
        (store(at("x", 0), read("A", 0, 0)), store(at("y", 0), read("A", 0, 0)), True),
        (store(at("x", 0)), mapped(i, 1, N, store(at("x", i))), True),
        (store(at("x", 1)), mapped(i, 1, N, store(at("y", i), read("x", i))), False),
        (store(at("x", 0)), store(Memlet("x", (axes(1)[0] + 1,), (N,))), True),
        (store(at("x", 2)), store(Memlet("x", (axes(1)[0] + 1,), (N,))), False),
        (Assign("k", index_value(N)), store(at("x", k)), False),
        (store(at("x", 0)), CHECK, False),
        (CHECK, store(at("s"), read("x", 1)), False),
        (store(at("s")), CHECK, True),
        (store(at("s")), Break("out"), False),
    ],
)
def test_which_nodes_commute(first, second, commute):
    assert Dependences(graph(first, second)).commute(first, second) == commute
