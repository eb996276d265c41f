"""A callback may do anything, unless its function is known. Compiled code sees all that it has done."""

import contextlib
import enum
import gzip
import importlib
import math
import os
import sys
import tempfile
import weakref
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from agreement import agree, assert_same, observe

import sdfgjit

KEPT = []


def opaque(function):
    """A callable that the tracer cannot follow."""
    return eval("lambda function: lambda *args: function(*args)")(function)


def always(function, make):
    """The fifth and later calls go through native dispatch."""
    return agree(function, *[make] * 6, rtol=1e-14)


def vector(n):
    return lambda rng: (rng.random(n),)


# Containers


@opaque
def halved(x):
    return [x / 2] if x > 0.1 else None


def grows_its_work_list(a):
    todo, count = [a[0] + 1], 0
    for width in todo:
        half = halved(width)
        count += 1
        if half is not None:
            todo.append(half[0])
    return count


def grows_in_a_comprehension(a):
    values = [a[0]]
    return [values.append(x) if len(values) < 3 else x for x in values], values


def grows_after_zip(a):
    values = [a[0], a[1]]
    pairs, total = zip(values, range(5), strict=False), 0.0
    for x, k in pairs:
        total += x
        if k == 1:
            values.append(7.0)
    return total


def walks_an_iterator(a):
    values = [a[0], a[1]]
    cursor = iter(values)
    values[1] = next(cursor) * 10
    return next(cursor)


def note_row(row, notes):
    notes.append(row.max())
    return 0.0


def passes_a_list_to_numpy(a):
    notes = []
    np.apply_along_axis(note_row, 0, a, notes)
    return notes


def gets_its_default_back(a):
    fallback, table = [a[0]], dict.fromkeys(range(len(a)))
    table.get(-1, fallback).append(2.0)
    return fallback


def gets_the_larger_list_back(a):
    one, other = [a[0]], [a[1]]
    max(one, other).append(2.0)
    return one, other


@pytest.mark.parametrize(
    "function",
    [
        grows_its_work_list,
        grows_in_a_comprehension,
        grows_after_zip,
        walks_an_iterator,
        passes_a_list_to_numpy,
        gets_its_default_back,
        gets_the_larger_list_back,
    ],
)
def test_a_container_is_never_a_copy(function):
    always(function, vector(3))


def walks(container, change):
    total = 0
    for item in container:
        total += item
        change()
    return total


def walks_backwards(container, change):
    total = 0
    for item in reversed(container):
        total = 10 * total + item
        change()
    return total


@pytest.mark.parametrize("function", [walks, walks_backwards])
def test_a_callback_may_change_the_list_that_is_walked(function):
    def run(each):
        items = [1, 2, 3, 4]
        return each(items, opaque(lambda: (items.pop(0), items.append(7) if len(items) == 3 else None))), items

    compiled = sdfgjit.jit(strict=True)(function)
    assert [run(compiled) for _ in range(3)] == [run(function)] * 3


def test_a_dict_that_grows_while_it_is_walked_raises():
    compiled = sdfgjit.jit(strict=True)(walks)
    for _ in range(3):
        table = {1: 0, 2: 0}
        with pytest.raises(RuntimeError, match="changed size"):
            compiled(table, opaque(partial(table.setdefault, 3)))


def walks_values_in_a_zip(table, change):
    total = 0
    for item, _ in zip(table.values(), range(2), strict=False):
        total = 10 * total + item
        change()
    return total


def walks_later(table, change):
    total, items = 0, reversed(table.items())
    change()
    for key, item in items:
        total = 10 * total + key * item
    return total


def moved_to_the_end(table, key):
    table[key] = table.pop(key)


@pytest.mark.parametrize("function", [walks, walks_backwards, walks_values_in_a_zip, walks_later])
def test_a_dict_is_walked_by_its_inner_layout(function):
    def run(each, key):
        table = {1: 4, 2: 5}
        try:
            return each(table, opaque(partial(moved_to_the_end, table, key))), list(table)
        except RuntimeError as error:
            return str(error), list(table)

    compiled = sdfgjit.jit(strict=True)(function)
    for key in (2, 1, 1, 2):
        assert run(compiled, key) == run(function, key)


def test_a_real_iterator_leaves_other_reads_of_the_dict_compiled():
    def scaled(a, table, log):
        total = 0.0
        for item in table.values():
            log(item)
            total += (a * item * table["x"]).sum()
        return total

    compiled, table = sdfgjit.jit(strict=True)(scaled), {"x": 2.0, "y": 3.0}
    assert compiled(np.ones(2), table, opaque(repr)) == 20.0
    assert not any("table[" in name for name in compiled.explain(np.ones(2), table, opaque(repr)).callbacks)


def test_a_key_that_is_put_back_into_a_local_dict_is_a_new_entry():
    def reinserts(x):
        table = {"x": x}
        for key in table:
            table[key] = table.pop(key)

    with pytest.raises(RuntimeError, match="keys changed"):
        sdfgjit.jit(reinserts)(1.0)


class Countdown:
    def __iter__(self):
        self.left = 3
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return [1, 2.5, 3j][self.left]


def test_an_iterator_is_not_started_again():
    always(walks, lambda rng: (Countdown(), opaque(lambda: None)))


def stores_through_a_list(bodies, speeds):
    moving = []
    for k, body in enumerate(bodies):
        if speeds[k] > 0:
            moving.append(body)
    before = bodies[0].mass
    moving[0].mass = 4.0
    return before, bodies[0].mass


def stores_to_a_namespace(settings, table):
    settings.dt = 0.5
    return table["dt"]


def appends_to_one(one, other):
    one.append(1.0)
    return len(other)


def test_a_store_is_seen_through_every_alias():
    agree(appends_to_one, *[lambda rng: ([], [])] * 5, lambda rng: (both := [], both))
    always(stores_through_a_list, lambda rng: ([SimpleNamespace(mass=1.0) for _ in range(2)], rng.random(2)))
    distinct, same = (
        lambda rng: (SimpleNamespace(dt=1.0), {"dt": 1.0}),
        lambda rng: (settings := SimpleNamespace(dt=1.0), vars(settings)),
    )
    agree(stores_to_a_namespace, *[distinct] * 5, same, distinct)


# Attributes and globals


class Phase(enum.Enum):
    HEATING = 1
    COOLING = 2

    @property
    def rate(self):
        return RATES[self.name]


RATES = {"HEATING": 1.0, "COOLING": -1.0}


def reads_around(oven, change, a):
    before = oven.activation(a).astype(oven.dtype) * oven.phase.value
    change(oven)
    return before, oven.activation(a).astype(oven.dtype) * oven.phase.value


@pytest.mark.parametrize("change", [("phase", Phase.COOLING), ("activation", np.negative), ("dtype", np.float32)])
def test_attributes_of_every_type_are_read_afresh(change):
    callback = opaque(lambda oven: setattr(oven, *change))
    always(
        reads_around,
        lambda rng: (SimpleNamespace(phase=Phase.HEATING, activation=np.abs, dtype=float), callback, rng.random(3)),
    )


def reads_a_member(phase):
    return phase.rate, phase.price


def test_the_attributes_of_an_enumeration_are_not_constants(monkeypatch):
    compiled = sdfgjit.jit(strict=True)(reads_a_member)
    for value in [1.0] * 5 + [2.0, 3.0]:
        monkeypatch.setitem(RATES, "HEATING", value)
        monkeypatch.setattr(Phase.HEATING, "price", -value, raising=False)
        assert compiled(Phase.HEATING) == (value, -value)


class Restless(enum.Enum):
    ONE = 1

    @property
    def price(self):
        global PRICE
        with contextlib.suppress(KeyError):
            PRICE += 1
        return PRICE


PRICE = 0


def reads_around_a_property():
    return PRICE - Restless.ONE.price, PRICE - Restless.ONE.price


def test_a_property_of_an_enumeration_may_change_a_global():
    always(reads_around_a_property, lambda rng: ())


class Loud(enum.Enum):
    ONE = 1

    def __mul__(self, other):
        KEPT.append(other)
        return len(KEPT)


class Chatty(enum.Enum):
    ONE = 1

    def __str__(self):
        KEPT.append(None)
        return str(len(KEPT))


def uses_hooks_of_members():
    return Loud.ONE * 2, str(Chatty.ONE), "%s" % Chatty.ONE  # noqa: UP031


def test_tracing_runs_no_hook():
    always(uses_hooks_of_members, lambda rng: KEPT.clear() or ())


class Nosy:
    def __getattr__(self, name):
        KEPT.append(name)
        return len(KEPT)

    def __call__(self):
        return len(KEPT)


def asks_the_nosy(holder):
    return holder.nosy.missing, holder.nosy(), repr(holder.nosy)[:0], list(KEPT)


def test_tracing_asks_an_object_for_nothing():
    compiled = sdfgjit.jit(strict=True)(asks_the_nosy)
    for _ in range(6):
        KEPT.clear()
        assert compiled(SimpleNamespace(nosy=Nosy())) == (1, 1, "", ["missing"])


class Switch:
    def __init__(self, settings):
        self.settings = settings

    def __bool__(self):
        self.settings.gain += 1
        return True

    def __repr__(self):
        self.settings.gain *= 3
        return "switch"


def trips_hooks(settings, switch):
    seen = [settings.gain]
    if switch:
        seen.append(settings.gain)
    seen.append((switch and settings.gain, settings.gain))
    holder = [switch] * int(settings.gain)
    repr(holder)
    return seen, settings.gain


def test_a_hook_may_change_what_was_read():
    always(trips_hooks, lambda rng: (settings := SimpleNamespace(gain=1.0), Switch(settings)))


def reads_through_a_proxy(settings, proxy):
    return settings.gain, proxy.bumped, settings.gain


class Bumper:
    gain = 1.0

    @property
    def bumped(self):
        self.gain += 1


def test_a_proxy_may_run_a_property():
    compiled = sdfgjit.jit(strict=True)(reads_through_a_proxy)
    for _ in range(3):
        bumper = Bumper()
        assert compiled(bumper, weakref.proxy(bumper)) == (1.0, None, 2.0)


class Integrator:
    shared = np.ones(2)

    def __init__(self):
        self.force = np.ones(3)

    def take(self):
        old, self.force = self.force, np.zeros(3)
        return old * 2


def augments_what_is_rebound(integrator):
    integrator.force += integrator.take()
    forces = [np.ones(2)]
    forces[0] += (forces.pop(), forces.append(np.zeros(2)))[0]
    integrator.shared += 0
    return integrator.force, forces, "shared" in vars(integrator)


def test_an_augmented_assignment_stores_back():
    always(augments_what_is_rebound, lambda rng: (Integrator(),))


def enters_once(make):
    with make().context():
        pass


def test_the_header_of_a_with_statement_runs_once():
    made = []
    sdfgjit.jit(strict=True)(enters_once)(
        opaque(lambda: made.append(1) or SimpleNamespace(context=contextlib.suppress))
    )
    assert made == [1]


# Libraries


def total(a):
    return np.sum(a) + np.mean(a) + math.sqrt(4) + np.random.rand()


@pytest.mark.parametrize("name", ["numpy.sum", "math.sqrt", "numpy.random.rand"])
@pytest.mark.parametrize("calls_before", [0, 6])
def test_a_patch_holds_for_as_long_as_it_is_there(name, calls_before):
    def make(rng):
        np.random.seed(1)
        return (np.ones(3),)

    compiled = agree(total, *[make] * calls_before)
    with mock.patch(name, lambda *args: -100.0):
        assert_same(observe(total, make), observe(compiled, make))
    with mock.patch(name, return_value=5.0):
        assert_same(observe(total, make), observe(compiled, make))
    assert_same(observe(total, make), observe(compiled, make))


def patches_in_mid_call(a, patch):
    before = np.sum(a)
    patch()
    return before, np.sum(a)


def test_a_callback_may_patch_a_library(monkeypatch):
    patch = opaque(lambda: monkeypatch.setattr(np, "sum", np.max))
    assert sdfgjit.jit(strict=True)(patches_in_mid_call)(np.ones(3), patch) == (3, 1)


def test_a_module_may_have_the_name_of_a_standard_one(tmp_path, monkeypatch):
    source = "dt = 1.0\ndef refine():\n global dt\n dt /= 2\ndef steps(u):\n u = u + dt\n refine()\n return u + dt\n"
    (tmp_path / "wave.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with mock.patch.dict(sys.modules):
        sys.modules.pop("wave", None)
        compiled = sdfgjit.jit(strict=True)(importlib.import_module("wave").steps)
        assert compiled(np.zeros(1)) == 1.5
        assert "refine" not in compiled.explain(np.zeros(1)).callbacks


def permutes_rows(a):
    return np.apply_along_axis(np.random.permutation, 1, a), np.random.rand()


def test_no_trial_draws_a_number():
    always(permutes_rows, lambda rng: np.random.seed(3) or (rng.random((5, 6)),))


def applies(function, a):
    return function(a), a[0, 0]


def test_a_function_is_not_taken_for_another_of_its_type():
    def make(name):
        return lambda rng: (getattr(rng, name), rng.random((3, 3)))

    agree(applies, *[make("permutation")] * 5, make("shuffle"), lambda rng: (scipy.linalg.inv, np.eye(2)))


# Generators


def decay(u):
    u *= 0.5
    return u


def sums_what_changes(u):
    return sum(decay(u) for k in range(4) if k != 1)


def finds_the_least_of_what_changes(u):
    return min(decay(u)[:1] for k in range(3)), max(decay(u)[0] for k in range(len(u)) if u[k] > 0)


def zips_a_longer_generator(u):
    for _ in zip((decay(u).sum() for _ in range(9)), range(3), strict=False):
        pass


def unpacks_too_many(u):
    first, second = map(decay, [u, u, u, u])
    return first, second


def finds_the_largest_of_nothing(u):
    return max(x for x in u if x > 2)


@pytest.mark.parametrize(
    "function",
    [
        sums_what_changes,
        finds_the_least_of_what_changes,
        zips_a_longer_generator,
        unpacks_too_many,
        finds_the_largest_of_nothing,
    ],
)
def test_a_generator_runs_when_python_would_run_it(function):
    always(function, vector(40))


def sums_floats(a):
    return sum([0.1] * 10), sum(float(x) for x in a), sum([1, 1e100, 1.0, -1e100, 2], 0.5), sum(x for x in a)


def test_sum_rounds_as_this_python_does():
    agree(sums_floats, vector(500))


# Array headers


@opaque
def fold(a):
    a.shape = (2, -1)


@opaque
def keep(a):
    KEPT.append(a)


@opaque
def fold_what_was_kept():
    KEPT[-1].shape = (-1, 2)


@opaque
def fetch():
    KEPT.append(np.arange(4.0))
    return KEPT[-1]


def has_its_argument_folded(a):
    whole = a[:]
    fold(a)
    return a.sum(axis=0), whole.shape, a


def has_a_local_folded(a):
    b = a * 2
    fold(b)
    return b.sum(axis=0)


def has_a_view_folded_later(a):
    part = a[2:]
    keep(part)
    fold_what_was_kept()
    return part.sum(axis=0), a.shape


def has_a_result_folded_later(a):
    b = fetch()
    fold_what_was_kept()
    return b.sum(axis=0)


def has_it_grown(a):
    opaque(partial(a.resize, 2_000_000, refcheck=False))()
    a[0] = 7.0
    return len(a)


def has_it_locked(a):
    lock(a)
    a[0] = 1


@opaque
def lock(a):
    a.flags.writeable = False


@opaque
def reinterpret(a):
    a.dtype = np.int64


def has_its_dtype_changed(a):
    reinterpret(a)
    return a + 1


@opaque
def toggle(a):
    a.shape = (2, -1) if a.ndim == 1 else -1


def has_it_changed_on_every_trip(a):
    total = 0
    for _ in range(len(a) * 5):
        toggle(a)
        total += len(a)
    return total


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "function",
    [
        has_its_argument_folded,
        has_a_local_folded,
        has_a_view_folded_later,
        has_a_result_folded_later,
        has_it_grown,
        has_it_locked,
        has_its_dtype_changed,
        has_it_changed_on_every_trip,
    ],
)
def test_a_callback_may_change_the_header_of_an_array(function):
    always(function, vector(10))


# Identity


def compares_arrays(a):
    b, row = a * 2, a[1:]
    keep(row)
    views = a[:] is a, b[...] is b, a.reshape(len(a)) is a, a.ravel() is a, a.T is a, a[1:] is row
    return views, np.asarray(a) is a, row is KEPT[-1]


def returns_views(a):
    row = a[1:]
    return a[:], row, row, a[1:]


def test_a_view_is_an_object_of_its_own():
    always(compares_arrays, vector(4))
    whole, row, again, other = sdfgjit.jit(strict=True)(returns_views)(a := np.ones(3))
    assert whole is not a and row is again and row is not other


def passes_a_view_around_a_join(a):
    row = a[1:]
    keep(row)
    if a[0] > 2:
        row = a[2:]
    other = a[:1] if a[0] > 2 else a[:2]
    keep(other)
    return row is KEPT[-2], other is KEPT[-1]


def test_a_view_keeps_its_identity_where_paths_meet():
    always(passes_a_view_around_a_join, vector(4))


def counts_its_calls(a):
    def double(x):
        double.calls += 1
        return 2 * x

    double.calls = 0
    keep(double)
    return double(a), double(a), double.calls, KEPT[-1] is double


def test_a_nested_function_keeps_its_attributes():
    always(counts_its_calls, vector(4))


def ages_what_numpy_picked(a):
    people = [{"age": 1}, {"age": 2}]
    for person in np.take(people, [1, 1]):
        person["age"] += 1
    return people


def test_numpy_may_keep_a_dict():
    always(ages_what_numpy_picked, vector(1))


class Larva:
    pass


class Moth:
    pass


def changes_its_class(insect):
    before = isinstance(insect, Moth)
    insect.__class__ = Moth
    return before, isinstance(insect, Moth)


def test_an_object_may_change_its_class():
    always(changes_its_class, lambda rng: (Larva(),))


# The order of operands


def formats_then_changes(u):
    return f"before {u}, after {decay(u)}", f"{u[0]} {decay(u)[0]}"


def spreads_then_changes(u):
    queue = list(map(float, u))
    return [*queue, queue.pop()], "{} {} {} {}".format(*u, decay(u))


@pytest.mark.parametrize("function", [formats_then_changes, spreads_then_changes])
def test_an_operand_is_read_before_the_next_changes_it(function):
    always(function, vector(3))


class Tee:
    characters = 0

    def write(self, text):
        self.characters += len(text)


def prints(tee):
    before = tee.characters
    print("abc")
    return tee.characters - before


def test_printing_may_run_the_users_code():
    compiled = sdfgjit.jit(strict=True)(prints)
    assert [compiled(Tee()) for _ in range(6)] == [0] * 6
    with contextlib.redirect_stdout(tee := Tee()):
        counts = [compiled(tee) for _ in range(6)]
    assert counts == [4] * 6


# Files that are never closed


def write(path, text):
    file = open(path, "w")  # noqa: SIM115
    file.write(text)


def reads_what_it_wrote(path):
    write(path, "header ")
    for k in range(3):
        print(k, file=open(path, "a"))  # noqa: SIM115
    open(path, "a").write("end")  # noqa: SIM115
    return open(path).read()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_is_closed_when_python_would_close_it(tmp_path):
    always(reads_what_it_wrote, lambda rng: (tmp_path / "file",))


def reopens(path):
    file = open(path, "w")  # noqa: SIM115
    file.write("text")
    file = open(path)  # noqa: SIM115
    return file.read()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_is_closed_when_its_name_is_rebound(tmp_path):
    always(reopens, lambda rng: (tmp_path / "file",))


def uses_a_temporary_folder(a):
    folder = tempfile.TemporaryDirectory()
    name = folder.name
    halved(a[0])
    Larva()
    return os.path.isdir(name), halved(a[1]), os.path.isdir(name)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_named_object_outlives_its_last_use():
    agree(uses_a_temporary_folder, *(lambda rng, x=x: (np.array([1.0, x]),) for x in (1, 1, 1, 0, 0)))


def shows_a_scalar():
    x = np.float64(0.1) + np.float64(0.2)
    return repr(x), str((x,)), f"{x!r}", "%r" % x, "{!r}".format(x), "{x!r}".format(x=x)  # noqa: UP031, UP032


def test_text_follows_the_print_options():
    compiled = sdfgjit.jit(strict=True)(shows_a_scalar)
    for legacy in False, "1.25", "1.13":
        with np.printoptions(legacy=legacy):
            assert compiled() == shows_a_scalar()


class Logged:
    scale = 2.0

    def __getattribute__(self, name):
        KEPT.append(name)
        return object.__getattribute__(self, name)


LOGGED = Logged()


@opaque
def fetch_logged():
    return LOGGED


def reads_logged(a, logged, holder):
    return a * logged.scale * LOGGED.scale * holder.member.scale * fetch_logged().scale, list(KEPT)


def test_an_attribute_hook_sees_only_the_programs_reads():
    compiled = sdfgjit.jit(strict=True)(reads_logged)
    for _ in range(6):
        KEPT.clear()
        assert compiled(1.0, Logged(), SimpleNamespace(member=Logged())) == (16.0, ["scale"] * 4)
        assert KEPT == ["scale"] * 4


@opaque
def described(function):
    return function.__qualname__, function.__annotations__


def describes_nested_functions(a):
    kind = float

    def outer(x: kind, *rest: "text", scale: int = 2) -> np.ndarray:  # noqa: F821
        def inner(y: kind):
            return y

        return inner

    return described(outer), described(outer(a)), described(lambda: 0), halved(a[0]), described(outer(a))


def test_a_nested_function_has_its_qualified_name_and_annotations():
    always(describes_nested_functions, vector(4))


def test_postponed_annotations_are_not_evaluated(tmp_path, monkeypatch):
    (tmp_path / "postponed.py").write_text(
        "from __future__ import annotations\n"
        "def function(described):\n"
        "    described(lambda: 0)[0].upper()\n"
        "    def nested(x: Missing[int]) -> Absent: ...\n"
        "    return described(nested)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    always(importlib.import_module("postponed").function, lambda rng: (described,))


def write_each(path, a):
    file = open(path, "w")  # noqa: SIM115
    for x in a:
        file.write(f"{x}\n")


def reads_what_a_loop_wrote(path, a):
    write_each(path, a)
    return path.read_text()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_helper_with_a_loop_closes_its_file(tmp_path):
    compiled = sdfgjit.jit(strict=True)(reads_what_a_loop_wrote)
    assert [compiled(tmp_path / "file", np.arange(2)) for _ in range(6)] == ["0\n1\n"] * 6


def tidy_numbers():
    try:
        yield from range(5)
    finally:
        KEPT.append("closed")


def breaks_off():
    for k in tidy_numbers():
        if k == 2:
            break
    return k, len(KEPT)


def zips_it_short():
    for k, _ in zip(tidy_numbers(), range(2), strict=False):  # noqa: B007
        pass
    return k, len(KEPT)


def first_of_tidy():
    for k in tidy_numbers():
        return k


def asks_if_any():
    return any(k > 0 for k in tidy_numbers()), next(tidy_numbers()), len(KEPT)


class Mortal:
    def __del__(self):
        KEPT.append("died")


def holds_a_mortal():
    mortal = Mortal()  # noqa: F841
    return len(KEPT)


def drops_a_mortal():
    Mortal()
    return len(KEPT)


new_mortal = opaque(Mortal)


def drops_a_fetched_mortal():
    new_mortal()
    return len(KEPT)


def holds_a_fetched_mortal():
    mortal = new_mortal()  # noqa: F841
    return len(KEPT)


@pytest.mark.parametrize(
    "function",
    [
        drops_a_fetched_mortal,
        lambda: (holds_a_fetched_mortal(), len(KEPT)),
        breaks_off,
        zips_it_short,
        drops_a_mortal,
        asks_if_any,
        lambda: (first_of_tidy(), len(KEPT)),
        lambda: (holds_a_mortal(), len(KEPT)),
    ],
)
def test_a_finalizer_runs_when_python_would_run_it(function):
    always(function, lambda rng: KEPT.clear() or ())


def test_compiling_keeps_no_argument_alive():
    compiled = sdfgjit.jit(strict=True)(lambda mortal: mortal.size + 1)
    KEPT.clear()
    mortal = Mortal()
    mortal.size = 1
    assert compiled(mortal) == 2
    del mortal
    assert KEPT == ["died"]


def deletes_a_fetched_mortal():
    mortal = new_mortal()
    del mortal
    return len(KEPT)


def replaces_a_mortal():
    deaths = 0
    for _ in range(3):
        mortal = Mortal()  # noqa: F841
        deaths = 10 * deaths + len(KEPT)
    return deaths


@pytest.mark.parametrize(("function", "wanted"), [(deletes_a_fetched_mortal, 1), (replaces_a_mortal, 12)])
def test_a_finalizer_runs_when_its_name_is_unbound(function, wanted):
    compiled = sdfgjit.jit(function, strict=True)
    assert [KEPT.clear() or compiled() for _ in range(3)] == [wanted] * 3


def compress(path):
    file = gzip.open(path, "wt")  # noqa: SIM115
    file.write("text")


def reads_what_it_compressed(path):
    compress(path)
    return gzip.decompress(path.read_bytes())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_of_an_unforeseen_class_is_closed_on_the_first_call(tmp_path):
    assert sdfgjit.jit(strict=True)(reads_what_it_compressed)(tmp_path / "file") == b"text"


def opens_a_log_on_each_trip(path, a):
    for _ in range(3):
        file = gzip.open(path, "at")  # noqa: SIM115
        file.write("step")
        a *= 2


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_loop_that_rebinds_a_librarys_object_stays_compiled(tmp_path):
    sdfgjit.jit(strict=True)(opens_a_log_on_each_trip)(tmp_path / "file", a := np.ones(1))
    assert a[0] == 8
    assert gzip.decompress((tmp_path / "file").read_bytes()) == b"step" * 3
