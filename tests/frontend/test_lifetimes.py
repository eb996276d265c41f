"""Objects die when they would in Python, and arrays that Python holds stay the same objects."""

import gc
import itertools
import os
import tempfile
import weakref
from pathlib import Path

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.frontend.boundary.escapes import Escapes
from sdfgjit.frontend.callbacks.lifetimes import reaches_finalizer

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
LOG = []


def opaque(function):
    """A callable that the tracer cannot follow."""
    return eval("lambda function: lambda *args: function(*args)")(function)


def always(function, *arguments):
    """The fifth and later calls go through native dispatch."""
    agree(function, *[lambda rng: LOG.clear() or arguments] * 6)


class Mortal:
    def __del__(self):
        LOG.append("died")


class Workspace:
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.path = self.folder.name


class Writer:
    """It has no file until it has been seen."""

    def open(self, path):
        self.file = open(path, "w")  # noqa: SIM115

    def put(self, text):
        self.file.write(text)


@opaque
def tidy_numbers():
    try:
        yield from range(5)
    finally:
        LOG.append("closed")


def uses_a_folder_on_each_trip():
    found = 0
    for k in range(3):
        workspace = Workspace()
        path = workspace.path
        large = np.arange(100_000.0) * k
        found += os.path.exists(path) + large.sum()
    return found


def uses_a_folder_from_a_branch(a):
    path = ""
    if a[0] > 0:
        workspace = Workspace()
        path = workspace.path
    large = np.ones(100_000) * a[0]
    return os.path.exists(path), large.sum()


def uses_a_folder_from_a_try():
    try:
        workspace = Workspace()
        path = workspace.path
    except OSError:
        path = ""
    return os.path.exists(path)


def test_a_name_that_is_never_read_again_keeps_its_object():
    always(uses_a_folder_on_each_trip)
    always(uses_a_folder_from_a_branch, np.ones(1))
    always(uses_a_folder_from_a_try)


def deletes_a_writer(path):
    writer = Writer()
    writer.open(path)
    writer.put("text")
    del writer
    return path.read_text()


def save(path, count):
    writer = Writer()
    writer.open(path)
    writer.put("text" * count)


def saves_on_each_trip(path):
    total = 0
    for count in range(4):
        save(path, count)
        total += len(path.read_text()) + np.arange(1000 + count).sum()
    return total


@pytest.mark.parametrize("function", [deletes_a_writer, saves_on_each_trip])
def test_a_file_inside_an_object_is_flushed_in_time(function, tmp_path):
    always(function, tmp_path / "file")


def test_a_file_in_an_attribute_is_flushed_when_that_is_assigned(tmp_path):
    def finish(writer, path):
        writer.file.write("text")
        writer.file = None
        return Path(path).read_text()

    compiled = sdfgjit.jit(finish, strict=True)
    for _ in range(6):
        writer = Writer()
        writer.open(tmp_path / "file")
        assert compiled(writer, tmp_path / "file") == "text"


def breaks_off_a_fetched_generator():
    for k in tidy_numbers():
        if k == 2:
            break
    return k, len(LOG)


def deletes_a_wrapped_generator():
    numbers = itertools.islice(tidy_numbers(), 3)
    first = next(numbers)
    before = len(LOG)
    del numbers
    return first, before, len(LOG)


def pops_a_mortal():
    mortals = [Mortal(), Mortal()]
    mortals.pop()
    before = len(LOG)
    mortals.clear()
    return before, len(LOG)


def keeps_a_second_name():
    first = Mortal()
    second = first
    del first
    before = len(LOG)
    second = None  # noqa: F841
    return before, len(LOG)


def drops_on_some_trips():
    deaths = 0
    for k in range(6):
        mortal = Mortal() if k % 3 == 0 else None  # noqa: F841
        deaths = 10 * deaths + len(LOG)
    return deaths


@pytest.mark.parametrize(
    "function",
    [
        breaks_off_a_fetched_generator,
        deletes_a_wrapped_generator,
        pops_a_mortal,
        keeps_a_second_name,
        drops_on_some_trips,
    ],
)
def test_compiled_code_sees_what_a_finalizer_has_done(function):
    always(function)


keep = opaque(LOG.append)


def hands_over_after_a_join(a):
    for _ in range(3):
        view = a[1:] if a[0] < 1 else a[2:]
        keep(view)
        keep(view)
    return [each is LOG[0] for each in LOG]


def hands_over_on_some_trips(a):
    for k in range(4):
        view = a[1:]
        if k % 2:
            keep(view)
    return LOG[0] is LOG[1]


def hands_over_the_last_trips_view(a):
    view = a[1:]
    for _ in range(3):
        last, view = view, a[1:]
        keep(last)
        keep(view)
    return [LOG[k] is LOG[k + 1] for k in range(5)]


def hands_over_at_each_level(a, depth):
    view = a[1:]
    keep(view)
    if depth:
        hands_over_at_each_level(a, depth - 1)
    keep(view)
    return [each is LOG[0] for each in LOG]


@pytest.mark.parametrize(
    "function", [hands_over_after_a_join, hands_over_on_some_trips, hands_over_the_last_trips_view]
)
def test_each_trip_makes_a_view_of_its_own(function):
    always(function, np.arange(5.0))


def test_each_level_of_a_recursion_makes_a_view_of_its_own():
    always(hands_over_at_each_level, np.arange(5.0), 3)


@opaque
def keep_and_reshape(array, when):
    LOG.extend([array, array])
    if len(LOG) == 2 * when:
        LOG[0].shape = (2, 2)
    return array


def remembers_the_first(trips):
    first, total = np.zeros(4), 0
    for k in range(trips):
        current = np.arange(4.0) + k
        keep_and_reshape(current, trips - 2)
        if k == 0:
            first = current
        total += len(first)
    return total


@pytest.mark.parametrize("trips", [6, 100])
def test_an_array_from_an_earlier_trip_is_still_watched(trips):
    always(remembers_the_first, trips)


class Owner:
    def __init__(self):
        self.member = Mortal()


def drop_and_count(held):
    held = None
    return len(LOG), held


def passes_the_only_reference(n):
    return drop_and_count((Mortal(), n))


def keeps_an_operand(n):
    return (Mortal(), opaque(len)(LOG))[1] + n


def keeps_a_list_past_its_loop(n):
    for _ in range(n):
        last = [Mortal()]  # noqa: F841
    return len(LOG)


def replaces_an_owner_on_every_trip(n):
    counts = 0
    for _ in range(n):
        _owner, counts = Owner(), 10 * counts
        counts += len(LOG)
    return counts


@pytest.mark.parametrize(
    "function",
    [passes_the_only_reference, keeps_an_operand, keeps_a_list_past_its_loop, replaces_an_owner_on_every_trip],
)
def test_an_object_lives_as_long_as_whatever_holds_it(function):
    always(function, 4)


def loops_around_a_callback(held, trips):
    for k in range(trips):
        opaque(print)(k, held is None)


def test_compiling_leaves_no_garbage_that_holds_the_arguments():
    LOG.clear()
    gc.disable()
    try:
        sdfgjit.jit(loops_around_a_callback)([Mortal()], 2)
        assert LOG == ["died"]
    finally:
        gc.enable()


def test_our_own_weak_references_are_no_finalizers():
    escapes, watched = Escapes(), np.ones(3)
    view = escapes.view("place", 1, watched, True)
    assert weakref.getweakrefcount(view) and not reaches_finalizer({"view": view})
    weakref.finalize(view, int)
    assert reaches_finalizer({"view": view})
