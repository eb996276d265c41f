"""Compiled loops work on Python's real lists, dicts and instances, without a callback for each operation."""

import bisect
import collections
import gc
import heapq
import signal
import sys
import threading
import traceback
import tracemalloc

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.frontend.callbacks.inplace.sites import Site

LONG = 600  # A list from outside that is this long stays a Python object.


@pytest.fixture
def misses(monkeypatch):
    """A list with a member for each time that a shortcut has gone through Python."""
    seen, prepare = [], Site.prepare
    monkeypatch.setattr(Site, "prepare", lambda *given: (seen.append(None), prepare(*given))[1])
    return seen


def agree_in_place(misses, function, make):
    compiled = agree(function, make, make)
    misses.clear()
    compiled(*make(np.random.default_rng(0)))
    assert set(compiled.explain(*make(np.random.default_rng(0))).callbacks) <= {
        "enumerate",
        "zip",
    }  # Those before the loop.
    assert len(misses) < 20


def floats(rng):
    return rng.random(LONG).tolist()


class Body:
    def __init__(self, x, v):
        self.x, self.v = x, v

    def energy(self):
        return self.v * self.v


class Slotted:
    __slots__ = "v", "x"

    def __init__(self, x, v):
        self.x, self.v = x, v


def smooth(rows, kept):
    for k, row in enumerate(rows):
        first, second = row
        row[-1] = 0.5 * first + rows[k - 1][1]
        kept.append((k, second))
        if len(kept) % 3 == 0 and kept:
            row[0] = kept.pop()[1]


def test_nested_lists(misses):
    agree_in_place(misses, smooth, lambda rng: (rng.random((LONG, 2)).tolist(), [(0, 0.5)] * LONG))


def test_a_float_that_is_shared_is_not_overwritten():
    def double(values):
        for k in range(len(values)):
            values[k] = 2 * values[k]

    values = floats(np.random.default_rng(0))
    before, expected = list(values), [2 * each for each in values]
    sdfgjit.jit(strict=True)(double)(values)
    assert values == expected
    assert [2 * each for each in before] == expected


def step(bodies):
    total = 0.0
    for body in bodies:
        body.v -= 0.01 * body.x
        total += body.v
    return total


@pytest.mark.parametrize("kind", [Body, Slotted])
def test_attributes(misses, kind):
    agree_in_place(misses, step, lambda rng: ([kind(x, np.float64(k)) for k, x in enumerate(floats(rng))],))


def test_a_class_that_gains_a_property():
    kind = type("Changing", (), {"__init__": Body.__init__})
    compiled, bodies = sdfgjit.jit(strict=True)(step), [kind(1.0, 2.0) for _ in range(LONG)]
    compiled(bodies)
    kind.x = property(lambda self: 100.0)
    before = bodies[-1].v
    compiled(bodies)
    assert bodies[-1].v == before - 1.0


def test_members_of_other_types_and_errors():
    def total(values, n):
        result = 0
        for k in range(n):
            result += values[k]
        return result

    mixed = [1] * LONG + [-(2**40), 0, True, 2**70, 0.5, np.float32(2)]
    compiled = agree(total, lambda rng: (mixed[:LONG], LONG), lambda rng: (mixed, len(mixed)))
    with pytest.raises(IndexError, match="list index out of range") as caught:
        compiled(mixed[:LONG], LONG + 1)
    assert traceback.extract_tb(caught.tb)[-1].line == "result += values[k]"


def count(keys, table, groups, counter, seen, window, heap):
    for key in keys:
        table[key, 1] = table.get((key, 1), 0) + 1
        groups[key].append(0.5)
        counter[key] += 1
        if key not in seen:
            seen.add(key)
        window.append(key)
        if len(window) > 3:
            heapq.heappush(heap, window.popleft())
        bisect.insort(heap, heapq.heappop(heap))


def test_dicts_sets_deques_and_heaps(misses):
    def make(rng):
        containers = collections.defaultdict(list), collections.Counter(), set(), collections.deque()
        return rng.integers(9, size=LONG).tolist(), {(k, 1): 0 for k in range(5, LONG)}, *containers, [*range(LONG)]

    agree_in_place(misses, count, make)


def test_the_error_of_a_call_has_the_users_line():
    def drain(table, keys):
        for key in keys:
            table.pop(key)

    compiled, table = sdfgjit.jit(strict=True)(drain), dict.fromkeys(range(LONG))
    with pytest.raises(KeyError) as caught:
        compiled(table, [*range(LONG), 0])
    assert traceback.extract_tb(caught.tb)[-1].line == "table.pop(key)"
    assert not table


def test_a_list_that_changes_under_its_loop():
    def grow(values):
        for value, other in zip(values, reversed(values)):  # noqa: B905
            if value > 0.5:
                values.pop()
            elif len(values) < 2 * LONG:
                values.append(other)

    agree(grow, lambda rng: (floats(rng),))


def test_a_store_to_what_the_trace_has_read():
    def pull(bodies, leader, tables, options):
        for body, table in zip(bodies, tables):  # noqa: B905
            body.x = body.x + leader.x + options["gain"]
            table["gain"] = body.x

    def make(rng):
        bodies, tables = [Body(x, 0.0) for x in floats(rng)], [{"gain": 1.0} for _ in range(LONG)]
        return bodies, bodies[50], tables, tables[100]

    agree(pull, make)


class Settings:
    gain = 1.0


class Meddler:
    """It changes the settings whenever it is compared, and when it dies."""

    def __init__(self, settings):
        self.settings = settings

    def __lt__(self, other):
        self.settings.gain += 1
        return False

    __gt__ = __lt__

    def __del__(self):
        self.settings.gain *= 2


def test_hooks_that_appear_late_are_noticed():
    def run(heaps, slots, settings):
        total = 0.0
        for k in range(LONG):
            heapq.heappush(heaps[k], 1.0)
            total += settings.gain
            slots[k]["last"] = None
            total += settings.gain
        return total

    def total_by(function):
        settings = Settings()
        settings.gain = 1.0
        heaps = [[Meddler(settings) if k == 100 else 0.5] for k in range(LONG)]
        return function(heaps, [{"last": Meddler(settings) if k == 200 else 0.5} for k in range(LONG)], settings)

    assert total_by(sdfgjit.jit(strict=True)(run)) == total_by(run)


class Node:
    def __init__(self, value, rest):
        self.value, self.rest = value, rest


def test_linked_nodes(misses):
    def reverse(heads):
        node, done, total = heads[0], None, 0
        while node is not None:
            total += node.value
            node.rest, done, node = done, node, node.rest
        return total

    def run(function):
        node = None
        for value in range(LONG):
            node = Node(value, node)
        return function([node] * LONG), node.rest

    compiled = sdfgjit.jit(strict=True)(reverse)
    for _ in range(3):
        misses.clear()
        assert run(compiled) == run(reverse)
    assert len(misses) < 20


def relax(rows, states):
    x = np.ones(3)
    for row in rows:
        x = 0.5 * x + row
        row[0] = x[1]
        states.append(x)


def test_arrays_as_members(misses):
    agree_in_place(misses, relax, lambda rng: ([rng.random(3) for _ in range(LONG)], [0.5] * LONG))


def test_no_reference_is_leaked():
    compiled, rows = sdfgjit.jit(strict=True)(smooth), np.ones((LONG, 2)).tolist()

    def run(times):
        for _ in range(times):
            compiled(rows, [(0, 0.5)] * LONG)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(rows), sys.getrefcount(rows[7])

    run(10)
    tracemalloc.start()
    try:
        before, after = run(10), run(500)
    finally:
        tracemalloc.stop()
    assert after[1:] == before[1:]
    assert after[0] - before[0] < 100_000


def spin(flags):
    trips = 0
    while flags[0] == 0:
        flags[1] = 1
        trips += 1
    return trips


def test_other_threads_and_signals_get_their_turn():
    compiled, flags = sdfgjit.jit(strict=True)(spin), [0] * LONG

    def when_running(action):
        def wait():
            while not flags[1]:
                threading.Event().wait(0.01)
            action()

        flags[:2] = 0, 0
        (thread := threading.Thread(target=wait)).start()
        return thread

    thread = when_running(lambda: flags.__setitem__(0, 1))
    assert compiled(flags) > 0
    thread.join()
    thread = when_running(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        compiled(flags)
    thread.join()


def test_a_method_of_either_of_two_texts():
    def find(left, right, n):
        total = 0
        for _ in range(n):
            total += right.find("A", n)
            right, left = left, right
        return total

    agree(find, lambda rng: ("AT", "ATCGTAAAT", 4))


def test_enumerate_and_zip():
    def weigh(left, right):
        total = 0.0
        for k, (x, y) in enumerate(zip(left, right, strict=False), 5):
            total += k * x * y
        for k, (x, y) in enumerate(zip(left, right), 2**63 - 3):  # noqa: B905
            total += k % 7 * x * y
        return total

    agree(weigh, lambda rng: (floats(rng), [*floats(rng), 1]), lambda rng: ([*floats(rng), 1, 0.5], [0.5] * 2 * LONG))


def test_a_watched_attribute_is_stored_in_place(misses):
    def tally(bodies, slots, settings):
        for body, slot in zip(bodies, slots):  # noqa: B905
            settings.gain += body.x
            body.v = settings.gain
            slot["last"] = None

    def run(function):
        settings, bodies = Settings(), [Body(1.0, 0.0) for _ in range(LONG)]
        settings.gain = 1.0
        function(bodies, [{"last": Meddler(settings) if k == LONG - 3 else 0.5} for k in range(LONG)], settings)
        return settings.gain, [body.v for body in bodies]

    compiled = sdfgjit.jit(strict=True)(tally)
    assert run(compiled) == run(tally)
    assert len(misses) < 40


def test_a_chain_as_an_argument(misses):
    def total(node):
        result = 0
        while node is not None:
            result += node.value
            node = node.rest
        return result

    compiled, head = sdfgjit.jit(strict=True)(total), None
    for value in range(LONG):
        head = Node(value, head)
    assert compiled(head) == total(head)
    assert compiled.explain(head).callbacks == ()
    assert compiled(Node(3, None)) == 3
