"""Lists, deques, dicts and sets that compiled code makes and changes, in buffers of its own."""

import bisect
import heapq
import math
import resource
from collections import Counter, defaultdict, deque

import numpy as np
import pytest

import sdfgjit
from sdfgjit.ir.bodies import find
from sdfgjit.ir.nodes import Callback
from tests.agreement import agree


def digits(rng):
    return (rng.integers(-3, 40, 300),)


def few(rng):
    return (rng.integers(5, size=2),)


def reals(rng):
    return (rng.random(300).round(2),)


def with_nan(rng):
    return (np.array([0.5, np.nan, -0.0, 0.0, np.inf, np.nan, 0.25, 0.5]),)


def nothing(rng):
    return (np.zeros(0, int),)


def callbacks(compiled):
    sdfgs = [member.trace.sdfg for member in compiled._table.specializations()]
    return [
        node.name for sdfg in sdfgs for each in (sdfg, *sdfg.functions.values()) for node in find(Callback, each.body)
    ]


def stack_and_queue(a):
    kept, taken = [], []
    for x in a:
        if x % 3:
            kept.append(int(x))
        elif kept:
            taken.append(kept.pop() if x % 2 else kept.pop(0))
        if len(kept) > 5 and x > 30:
            kept.insert(int(x) - 36, kept[-2])
            del kept[1]
    return kept, taken, 7 in kept, kept.count(8), np.array(taken, float)


def slices_and_sums(a):
    values = [int(x) for x in a if x > 0]
    n = len(values) // 3
    parts = values[n:] + [0.5] + values[:-n:2] + values[::-1] + values[-1000:n] + values[n:-1000:-3]
    parts += values
    parts.extend(range(3))
    parts.reverse()
    del parts[2:n]
    return parts, list(reversed(values)), sum(values), min(parts), max(parts), a[[k % 2 for k in values]]


def types_are_kept(a):
    values = [0] * (len(a) + 600)
    for k in range(len(a)):
        if a[k] > 0.3:
            values[k] = a[k] if a[k] > 0.6 else -0.0 if a[k] > 0.5 else None
    return values


def window(a):
    last, both = deque(maxlen=4), deque([1, 2, 3])
    for x in a:
        last.append((x, 1.5))
        both.appendleft(int(x)) if x % 2 else both.append(int(x))
        if x % 7 == 0:
            both.popleft()
            last.appendleft((x, 0.5))
    return list(last), list(both), both[0], both[-1]


def frontiers(a):
    frontier, sizes = [0], []
    seen = {0}
    while frontier:
        following = []
        for k in frontier:
            for step in (1, 7):
                if k + step < len(a) and a[k + step] > 2 and k + step not in seen:
                    seen.add(k + step)
                    following.append(k + step)
        sizes.append(len(following))
        frontier = following
    return sizes, frontier, list(range(len(seen) + 600))[-3:]


def two_rows(a):
    previous, current = [1], []
    for _ in a[:30]:
        for k in range(len(previous) + 1):
            current.append((previous[k - 1] if k else 0) + (previous[k] if k < len(previous) else 0))
        previous, current = current, []
    return previous, current


def either_list(a):
    even, odd = [], []
    for x in a:
        (odd if x % 2 else even).append(x)
    return even, odd


def heaps(a):
    heap, order = [(0, -1)], []
    for k, x in enumerate(a):
        heapq.heappush(heap, (float(x), k % 3))
        if k % 4 == 0:
            order.append(heapq.heappop(heap))
        if k % 9 == 1:
            order.append(heapq.heappushpop(heap, (0.5, k)))
            order.append(heapq.heapreplace(heap, (float(x) / 2, k)))
    heap.reverse()
    heapq.heapify(heap)
    return heap, order


def sorting(a):
    pairs, ordered, places = [], [], []
    for k, x in enumerate(a):
        pairs.append((x, k % 2))
        places.append(bisect.bisect_left(ordered, x))
        bisect.insort(ordered, x)
    by_key = sorted(pairs, key=lambda pair: pair[1], reverse=True)
    pairs.sort()
    return pairs, by_key, ordered, places, max(pairs)


def dicts(a):
    last, counts, totals = {}, Counter(), defaultdict(float)
    for k, x in enumerate(a):
        last[x] = last.get(x, 0) + k
        counts[int(x) % 5, k % 2] += 1
        totals[int(x)] += 0.5 * k
        if k % 5 == 0:
            last.pop(a[k // 2], None)
            last.setdefault(k, -1)
    for key in totals:
        totals[key] /= 2
    return list(last.items()), list(counts.items()), dict(totals), sorted(last), max(last.values()), counts[9, 9]


def equal_keys(a):
    table = {1: 0, 0.0: 0}
    for x in a:
        table[True] += 1
        table[float(x)] = table.get(float(x), 0) + 1
    return list(table.items())


def by_value(a):
    totals = {}
    for x in a:
        totals[int(x) % 7] = totals.get(int(x) % 7, 0) + int(x)
    return max(totals, key=totals.get), sorted(totals, key=totals.get)


def sets(a):
    members, inside = set(), 0
    for x in a:
        if x in members:
            members.discard(int(x))
            inside += 1
        else:
            members.add(int(x))
    return len(members), inside, sorted(members)


def paths(n, k, known):
    if k == 0 or k == n:
        return 1
    if (n, k) not in known:
        known[n, k] = paths(n - 1, k - 1, known) + paths(n - 1, k, known)
    return known[n, k]


def memo(a):
    known = {}
    return paths(len(a) // 10 + 2, 2 + len(a) // 30, known), list(known.items())


def backtracking(a):
    chosen, sums = [], []

    def visit(k):
        if k == min(len(a), 8):
            sums.append(sum(chosen))
            return
        visit(k + 1)
        chosen.append(int(a[k]))
        visit(k + 1)
        chosen.pop()

    visit(0)
    return sums


def merged(items):
    if len(items) < 2:
        return items
    left, right, out = merged(items[::2]), merged(items[1::2]), []
    while left and right:
        out.append((left if left[-1] > right[-1] else right).pop())
    return left + right + out[::-1]


def merge_sort(a):
    return merged([int(x) for x in a])


def table_of_lists(a):
    n = len(a) // 3
    table = [[0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        row = table[i]
        for j in range(1, n + 1):
            row[j] = table[i - 1][j - 1] + 1 if a[i] == a[-j] else max(table[i - 1][j], row[j - 1])
    return table, table[-1]


def buckets(a):
    groups, pairs = [[] for _ in range(43)], []
    for k, x in enumerate(a):
        groups[x].append(k)
        if len(groups[k % 43]) > 5:
            pairs.append([groups[k % 43].pop(0), 0.5])
    for group in reversed(groups):
        group.sort(reverse=True)
    return groups, pairs


def adjacency(a):
    edges = defaultdict(list)
    for k in range(1, len(a)):
        edges[int(a[k - 1])].append((int(a[k]), 0.5 * k))
    total = 0.0
    for node, leaving in edges.items():
        for other, weight in leaving:
            total += weight * len(edges[node]) + (other in edges)
    return total, edges


def grows_while_iterated(a):
    queue = [0]
    for k in queue:
        if 2 * k + 2 < len(a):
            queue.append(2 * k + 1)
            queue.append(2 * k + 2)
    return queue


def changed_while_iterated(a):
    values = [int(x) for x in a if x]
    for x in values:
        if x % 2:
            values.remove(x)
    return values


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (stack_and_queue, digits),
        (slices_and_sums, digits),
        (types_are_kept, reals),
        (window, digits),
        (frontiers, digits),
        (two_rows, digits),
        (either_list, digits),
        (heaps, reals),
        (sorting, reals),
        (dicts, digits),
        (equal_keys, reals),
        (by_value, digits),
        (sets, digits),
        (memo, digits),
        (backtracking, digits),
        (grows_while_iterated, digits),
        (changed_while_iterated, digits),
        (table_of_lists, digits),
        (buckets, digits),
        (merge_sort, digits),
        (adjacency, digits),
    ],
)
def test_it_needs_no_callback(function, make):
    compiled = agree(function, make)
    assert set(callbacks(compiled)) <= ({"dict"} if function is dicts else set())


def set_in_order(a):
    members = set()
    for x in a:
        members.add(int(x) * 8191)
    return list(members), [x + 1 for x in members]


def aliased_at_a_join(a):
    rows = first = []
    for x in a:
        rows.append(int(x))
        if x > 35:
            rows = []
    return first, rows


def dict_grows_while_iterated(a):
    table = {}
    for x in a:
        table[int(x)] = 0
    for key in table:
        table[key + 1] = 1
    return len(table)


def grown(values, n):
    values.append(3 * values[-1])
    if n == 0:
        return values
    fresh = values[:]
    return grown(fresh, n - 1) + (fresh if n % 7 == 0 else [])


def used_after_it_was_passed(a):
    return grown([1], len(a) // 20)


def moved_lists_outgrow_64_bits(a):
    def extended(values, n):
        values.append(3 * values[-1])
        return extended(values[1:], n - 1) if n else values

    return extended([1, 1], len(a) // 5)


def rows_with_two_names(a):
    rows, row = [], []
    for x in a:
        row.append(int(x))
        if x > 30:
            rows.append(row)
        if x > 36:
            row = []
    return rows


def inner_lists_seen_by_python(a):
    rows = []
    for x in a:
        rows.append([int(x)])
    ordered = sorted(rows)
    for row in rows:
        row[0] += 1
    return ordered, rows


def outgrows_64_bits(a):
    powers = [1]
    for k in range(len(a)):
        a[k] = k
        powers.append(powers[-1] * 3)
    return powers


def memo_outgrows_64_bits(a):
    return paths(len(a) // 4, len(a) // 8, {})


def nan_members(a):
    values, table = [], {}
    for x in a:
        values.append(x)
        table[x] = 1
    return len(table), sorted(values), max(values)


def missing(a):
    table, values = {}, []
    for x in a:
        table[x] = 1
        values.append(x)
    a += 1
    return values[len(a) - 3], table[39], values.pop()


def as_arguments_of_numpy(a):
    shape = []
    for x in a:
        shape.append(int(x) + 1)
    out = np.zeros((6, 6))
    out[0, : len(shape)] = shape
    return np.ones(shape), out[shape, 0], out, np.array(shape), np.mean(shape), np.ones(math.prod(shape)).reshape(shape)


@pytest.mark.parametrize(
    ("function", "makers"),
    [
        (set_in_order, [digits]),
        (rows_with_two_names, [digits]),
        (used_after_it_was_passed, [digits]),
        (moved_lists_outgrow_64_bits, [digits]),
        (inner_lists_seen_by_python, [digits]),
        (aliased_at_a_join, [digits]),
        (outgrows_64_bits, [digits]),
        (memo_outgrows_64_bits, [digits]),
        (nan_members, [reals, with_nan]),
        (missing, [digits, few, nothing]),
        (as_arguments_of_numpy, [few]),
    ],
)
def test_python_can_tell_no_difference(function, makers):
    agree(function, *makers)


def test_a_dict_must_not_grow_during_a_loop_over_it():
    with pytest.raises(RuntimeError, match="changed size during iteration"):
        sdfgjit.jit(strict=True)(dict_grows_while_iterated)(*digits(np.random.default_rng(0)))


def test_explain_shows_no_callback_but_an_sdfg_for_any_target_has_them():
    compiled, (a,) = sdfgjit.jit(window), digits(np.random.default_rng(0))
    assert compiled.explain(a).callbacks == ()
    assert "callback" in str(compiled.to_sdfg(a, optimize=False))


@pytest.mark.parametrize("function", [frontiers, adjacency, merge_sort])
def test_memory_stays_flat(function):
    compiled, (a,) = sdfgjit.jit(strict=True)(function), digits(np.random.default_rng(0))
    for _ in range(100):
        compiled(a)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(3000):
        compiled(a)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 0.02 * before
