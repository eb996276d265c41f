"""After an exception, all that Python can see holds what Python would have left, and the exception is the first one."""

import math
from dataclasses import replace

import numpy as np
import pytest
from agreement import agree, agree_at_every_step, assert_same, observe
from inspection import found, heap_arrays, optimized, threaded
from raising_loops import arguments, random_function

import sdfgjit
from sdfgjit.analysis import tuning
from sdfgjit.cpu.backend import host_model
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.interpreter import interpret
from sdfgjit.passes import pipeline
from sdfgjit.passes.primitives import exits

LARGE = 30_000


@pytest.mark.parametrize("seed", range(24))
def test_random_loops_leave_what_python_leaves(seed, tmp_path):
    function = random_function(seed, tmp_path)
    agree(function, *(arguments(LARGE, seed + faults, faults) for faults in (0, 2, 12)), threads=3)
    for faults in (0, 4):
        agree_at_every_step(function, arguments(9, seed, faults))


def with_faults(size, **faults):
    """A maker of `out`, `x` and `index`. Each fault is a dict of values by their place, as a fraction of the size."""

    def make(rng):
        arrays = {"out": np.zeros(size), "x": rng.uniform(1, 2, size), "index": rng.integers(0, size, size)}
        for name, values in faults.items():
            for place, value in values.items():
                arrays[name][int(place * size)] = value
        return tuple(arrays.values())

    return make


def fallbacks(sdfg):
    return [node for node in walk(sdfg.body) if exits.is_fallback(node) and node.contains(nodes.Check, nodes.Return)]


def gather(out, x, index):
    for i in range(len(index)):
        out[i] = x[index[i]]


def exponential(out, x, index):
    for i in range(len(x)):
        out[i] = math.exp(x[i])


def root_in_place(out, x, index):
    for i in range(len(x)):
        x[i] = math.sqrt(x[i])


def nested_functions(out, x, index):
    for i in range(len(x)):
        out[i] = math.exp(x[i] + math.sin(x[i]))


def own_store_checked(out, x, index):
    for i in range(len(x)):
        out[i] += x[i]
        out[i] = math.sqrt(out[i])


FAULTS = {"x": {0.4: 1000.0, 0.5: -1.0}, "index": {0.6: 10**6}}


@pytest.mark.parametrize(
    ("function", "has_backup"),
    [
        (gather, False),
        (exponential, False),
        (root_in_place, False),
        (nested_functions, True),
        (own_store_checked, True),
    ],
)
def test_a_loop_that_may_raise_runs_on_threads_that_cannot(function, has_backup):
    sdfg = optimized(function, with_faults(20))
    assert any(each.writes & {"out", "x"} for each in threaded(sdfg))
    assert not any(each.raises for each in threaded(sdfg))
    assert bool(heap_arrays(sdfg)) == has_backup
    agree(function, with_faults(LARGE), with_faults(LARGE, **FAULTS), threads=3, rtol=1e-15)
    agree_at_every_step(function, with_faults(20, **FAULTS), rtol=1e-15)


def test_a_scan_that_is_too_careful_only_costs_time():
    agree(exponential, with_faults(LARGE, x={0.5: 709.781}), rtol=1e-15)


@pytest.mark.parametrize(
    "name", "sqrt log log2 log10 log1p sin cos tan asin acos acosh atanh exp exp2 expm1 sinh cosh".split()
)
def test_a_scan_of_the_argument_misses_no_error_of_the_function(name):
    function = getattr(math, name)

    def applied(out, x):
        for i in range(len(x)):
            out[i] = function(x[i])

    edges = [0.0, 5e-324, 1.0, 1 + 2**-52, 709.79, 710.48, 1024.0, np.inf, np.nan]
    makers = [lambda _, x=sign * edge: (np.zeros(1), np.full(1, x)) for edge in edges for sign in (1, -1)]
    agree(applied, *makers, rtol=1e-15)


def test_an_index_from_an_elementary_function_is_checked_where_it_is_used():
    def table(out, x, index):
        for i in range(len(x)):
            out[i] = x[int(math.log(x[i]) * 9)]

    assert heap_arrays(optimized(table, with_faults(20)))


def test_preparing_again_leaves_the_fallback_alone():
    sdfg = sdfgjit.jit(gather).to_sdfg(*with_faults(20)(np.random.default_rng(0)), optimize=False)
    for _ in range(2):
        sdfg = pipeline.PREPARATION.run(sdfg, host_model())
    assert len(fallbacks(sdfg)) == 1


def private(out, x, index):
    own = np.empty(len(x))
    for i in range(len(x)):
        own[i] = math.sqrt(x[i]) + x[index[i]]
    return own


@pytest.mark.parametrize("first", ["x", "index"])
def test_the_lowest_iteration_of_a_private_map_gives_the_exception(first):
    # The first chunk gets to its fault last.
    early, late = 0.33, 0.34
    faults = {
        "x": {early if first == "x" else late: -1.0},
        "index": {late if first == "x" else early: 10**6, 0.7: 10**7},
    }
    assert any(each.raises for each in threaded(optimized(private, with_faults(20))))
    agree_at_every_step(private, with_faults(200, **faults))
    compiled, make = agree(private, with_faults(10 * LARGE), threads=3), with_faults(10 * LARGE, **faults)
    for _ in range(20):
        with pytest.raises(ValueError if first == "x" else IndexError, match=r"domain|index 1000000 "):
            compiled(*make(np.random.default_rng(0)))


def test_an_array_that_python_has_kept_holds_only_the_earlier_stores():
    kept = []

    def lending(out, x, index):
        own = np.zeros(len(x))
        kept.append(own)
        for i in range(len(x)):
            own[i] = x[index[i]]

    for function in (lending, sdfgjit.jit(lending, threads=3)):
        assert observe(function, with_faults(LARGE, index={0.5: 10**6}))["error"] is IndexError
    assert_same(*kept)


def test_a_store_to_a_kept_array_does_not_move_behind_a_check():
    kept = []

    def lending(out, x, index):
        own = np.zeros(len(x))
        kept.append(own)
        twice = x * 2
        own[:] = twice
        scale = math.sqrt(x[0])
        return twice * scale, twice + x

    for function in (lending, sdfgjit.jit(lending)):
        assert observe(function, with_faults(20, x={0: -1.0}))["error"] is ValueError
    assert_same(*kept)


def test_arguments_that_overlap_are_restored():
    def make(rng):
        _, x, index = with_faults(LARGE, x={0.5: 1000.0})(rng)
        return x, x[:], index

    agree(nested_functions, make, threads=3, rtol=1e-15)


def test_checks_that_no_step_changes_are_made_before_the_loop_over_time():
    def relax(out, x, index):
        for _ in range(index[0] % 2 + 3):
            for i in range(1, len(x) - 1):
                out[i] = out[i] * 0.5 + math.sqrt(x[i])

    (fallback,) = fallbacks(sdfg := optimized(relax, with_faults(20)))
    assert fallback in sdfg.body
    agree(relax, with_faults(LARGE), with_faults(LARGE, x={0.5: -1.0}), threads=3)


def test_the_owners_of_a_scatter_stop_at_the_same_trip():
    def scatter(sums, rows, targets, sources):
        for i in range(len(targets)):
            sums[targets[i]] += rows[sources[i]]

    def make(rng):
        targets, sources = rng.integers(0, 9, (2, 900))
        sources[500], targets[700] = 9, 9
        return np.zeros((9, 300)), rng.random((9, 300)), targets, sources

    assert any(each.symbol.startswith("owner") for each in threaded(optimized(scatter, make)))
    agree(scatter, make, threads=3)


def halving(out, x, index):
    for i in range(len(x)):
        left = math.sqrt(x[i])
        while left > 0.1:
            left *= 0.5
        out[i] = left


def halving_privately(out, x, index):
    halving(own := np.empty(len(x)), x, index)
    return own


@pytest.mark.parametrize("function", [halving, halving_privately])
def test_an_endless_trip_that_python_never_reaches_does_not_hang(function, monkeypatch):
    def make(rng):
        out, x, index = with_faults(LARGE, x={0.1: -1.0})(rng)
        x[LARGE // 5 :] = np.inf
        return out, x, index

    monkeypatch.setattr(tuning, "TRIAL_MAX_TRIPS", 2**23)
    assert threaded(optimized(function, make))
    agree(function, make, threads=2)


def test_a_trip_beyond_the_limit_is_run_again_in_order(monkeypatch):
    def counting(out, x, index):
        for i in range(len(x)):
            while out[i] < index[i] % 9:
                out[i] += math.sqrt(x[i])

    monkeypatch.setattr(tuning, "TRIAL_MAX_TRIPS", 3)
    agree(counting, with_faults(LARGE), threads=3)


def until_negative(out, x, index):
    for i in range(len(x)):
        if x[i] < 0:
            return i
        out[i] = x[i] * 2
    return -1


def until_large(out, x, index):
    total = index[0]
    for i in range(len(x)):
        out[i] += x[i]
        if out[i] > 500:
            return total
        total += index[i]
    return total


def with_returns_for_python(sdfg):
    def mark(node):
        return (replace(node, is_for_python=True) if isinstance(node, nodes.Return) else node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, mark))


@pytest.mark.parametrize("function", [until_negative, until_large])
def test_a_return_is_checked_first_only_if_it_is_for_python(function):
    assert not threaded(optimized(function, with_faults(20)))
    sdfg = optimized(function, with_faults(20), transform=with_returns_for_python)
    assert any("out" in each.writes for each in threaded(sdfg))
    assert any(each.contains(nodes.Return) for each in found(sdfg, nodes.Loop))
    agree(function, with_faults(LARGE), with_faults(LARGE, **FAULTS), threads=3, transform=with_returns_for_python)


def test_a_scatter_that_may_return_to_python_is_shared_after_a_scan():
    def scatter(sums, rows, targets):
        for i in range(len(targets)):
            if targets[i] > 8:
                return i
            sums[targets[i]] += rows[i]
        return -1

    def make(rng, last=0):
        return np.zeros((9, 300)), rng.random((900, 300)), np.array([*rng.integers(0, 9, 800), *[last] * 100])

    sdfg = optimized(scatter, make, transform=with_returns_for_python)
    assert any(each.symbol.startswith("owner") for each in threaded(sdfg))
    agree(scatter, make, lambda rng: make(rng, 9), threads=3, transform=with_returns_for_python)


def scaled(out, x, index):
    for i in range(len(x)):
        out[i] = int(x[i]) * int(index[i]) % 1000


def scaled_in_place(out, x, index):
    for i in range(len(x)):
        row = x[i : i + 1].reshape(1, 1)
        out[i] += row[0, 0]
        index[i] = int(out[i]) * int(index[i]) % 1000


@pytest.mark.parametrize("function", [scaled, scaled_in_place])
def test_python_goes_on_from_the_trip_whose_integer_is_too_wide(function):
    agree(function, with_faults(LARGE), with_faults(LARGE, x={0.5: 1e200}), threads=3)


def fancy_store(a, index, exponents):
    a[index] = exponents


def added_at(a, index, exponents):
    np.add.at(a, index, exponents)


def put(a, index, exponents):
    np.put(a, index, exponents)


def power_in_place(a, index, exponents):
    a **= exponents


def power_at(a, index, exponents):
    np.power.at(a, index % len(a), exponents)


def from_a_sequence(a, index, exponents):
    a.reshape(-1, 2)[:2] = (a[1], a[0]), (3.5, float(index[0]) * math.nan)


@pytest.mark.parametrize("function", [fancy_store, added_at, put, power_in_place, power_at, from_a_sequence])
def test_a_statement_that_fails_leaves_what_numpy_leaves(function):
    def make(rng):
        index, exponents = rng.permutation(LARGE), np.full(LARGE, 2)
        index[LARGE // 2], exponents[LARGE // 2] = LARGE, -1
        return np.arange(LARGE), index, exponents

    agree(function, make, threads=3)


def every_other(out, x, index):
    for i in range(len(x) // 2):
        out[2 * i] += x[i]
        out[2 * i] = math.sqrt(out[2 * i])


def where_chosen(out, x, index):
    for i in range(len(x)):
        if i % 2 == 0:
            out[i] += x[i // 2]
            out[i] = math.sqrt(out[i])


@pytest.mark.parametrize("function", [every_other, where_chosen])
def test_undoing_a_trial_spares_the_elements_between_its_stores(function):
    make = with_faults(20, x={0.25: -9.0})
    agree(function, with_faults(LARGE), with_faults(LARGE, x={0.25: -9.0}), threads=3)
    sdfg = agree_at_every_step(function, make)
    assert any("out" in each.writes for each in threaded(sdfg))
    arrays, stored = dict(zip(sdfg.arguments, make(np.random.default_rng(0)), strict=True)), set()

    class Watched(np.ndarray):
        def __setitem__(self, position, value):
            stored.update(np.ravel(position))
            super().__setitem__(position, value)

    with pytest.raises(Exception):  # noqa: B017
        interpret(sdfg, arrays | {"out": arrays["out"].view(Watched)})
    assert stored == set(range(0, 20, 2))
