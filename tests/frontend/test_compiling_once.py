"""Results of unknown type, and the set-up and plotting around a loop, do not make that loop compile again."""

import collections
import copy
import io
import logging
import string
import traceback
import types

import numpy as np
import pytest
import scipy.sparse
from agreement import agree, assert_same, observe
from scipy.sparse.linalg import spsolve

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Callback

LIMIT = 1


def vector(rng):
    return (rng.normal(size=6),)


def reasons(compiled):
    return [each.reason.partition(" at /")[0] for each in compiled.stats.compilations]


def callback_names(compiled, *arguments):
    (member,) = compiled.specializations_for(*arguments)
    return [node.name for node in walk(member.trace.sdfg.body) if isinstance(node, Callback) and node.name]


def opaque(function):
    """A callable that the tracer cannot follow."""
    return eval("lambda function: lambda *args: function(*args)")(function)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "once")
    return caplog


def logs_as_it_goes(a):
    unused = logging.getLogger("unused")  # noqa: F841
    parent = logging.getLogger("once")
    for step in range(len(a)):
        a = a * 0.5 + 1
        if step % 2:
            child = parent.getChild("loop")
            child.info("step %d", step + 1)
            child.getChild("state").info("%s", a[:2])
            shown = copy.copy(a * 2)
            logging.getLogger("once").info("%s", shown)
    parent.info("done")
    return a


def test_objects_that_only_return_to_python_need_no_continuation(log):
    expected = observe(logs_as_it_goes, vector), log.record_tuples
    compiled = sdfgjit.jit(logs_as_it_goes, strict=True)
    for _ in range(2):
        log.clear()
        assert_same(expected, (observe(compiled, vector), log.record_tuples))
    assert reasons(compiled) == ["first call"]
    assert "child.info; child.getChild('state').info; child.getChild" in callback_names(compiled, np.ones(6))


def fails_in_a_run(a):
    logging.getLogger("once").info("first")
    logging.getLogger("once").setLevel("no such level")
    logging.getLogger("once").info("third")
    return a


def test_an_exception_in_a_run_points_at_its_own_line(log):
    with pytest.raises(ValueError, match="no such level") as caught:
        sdfgjit.jit(fails_in_a_run, strict=True)(np.ones(2))
    own = [frame.line for frame in traceback.extract_tb(caught.tb) if frame.name == "fails_in_a_run"]
    assert own == ['logging.getLogger("once").setLevel("no such level")']
    assert log.messages == ["first"]


def goes_on_after_a_run(a):
    for k in range(len(a)):
        a[k] *= LIMIT
        logging.getLogger("once").info("one")
        logging.getLogger("once").info("two")
        a += LIMIT  # Enough work for the loop to be worth compiling.
    return a


def test_a_run_that_changes_a_global_is_not_repeated(log, monkeypatch):
    def make(rng):
        monkeypatch.setitem(globals(), "LIMIT", 1)
        log.clear()
        return vector(rng)

    def raise_limit(record):
        globals()["LIMIT"] += 1
        return True

    monkeypatch.setattr(logging.getLogger("once"), "filters", [raise_limit])
    compiled = agree(goes_on_after_a_run, make)
    assert log.messages == ["one", "two"] * 6
    # The next call might not have found the global as it was, so the new trace was made at once.
    assert reasons(compiled)[-1].startswith("new trace after a change of state by")


class Counter:
    def __init__(self):
        self.total = 0.0

    def absorb(self, a):
        self.total += np.exp(a).sum()


def uses_what_a_library_hands_back(a):
    counter = getattr(types.SimpleNamespace(), "missing", None) or string.Formatter().get_value(0, [Counter()], {})
    for _ in range(3):
        counter.absorb(a)
    return counter.total


def test_an_object_of_the_users_is_still_compiled_for():
    compiled = agree(uses_what_a_library_hands_back, vector, vector, rtol=1e-14)
    assert compiled.stats.compilations[-1].reason.startswith("continuation")


def passes_on_then_computes(a, flag):
    b = copy.copy(a)
    for _ in range(2):
        if flag:
            break
        b = a
        logging.getLogger("once").info("%s", b)
    return b * 2


def test_a_use_behind_a_jump_needs_the_type():
    compiled = agree(passes_on_then_computes, lambda rng: (np.ones(3), True))
    assert reasons(compiled) == ["first call", "continuation after the first result of `copy.copy`"]


def reads_history(a):
    history, window = [], collections.deque(maxlen=2)
    for _ in range(len(a)):
        history.append(a * 2)
        window.append(a[0])
        a = history[-1] + window.pop()
    return a


def gathers_numbers(a):
    for _ in range(len(a)):
        found = []
        for value in a:
            if value > 0:
                found.append(value)
        a = a * 0.5 + np.array(found).max()
    return a


def falls_back_on_a_default(a):
    for _ in range(len(a)):
        try:
            width = a.shape[1]
        except IndexError:
            width = 1
        a = a * 0.5 + width
    return a


def is_told_to_stop(a, done=opaque(lambda a: a[0] > 1.9)):  # noqa: B008
    while not done(a):
        a = a * 0.5 + 1
    return a


def solves(a, matrix=scipy.sparse.csr_matrix(2 * np.eye(6))):  # noqa: B008
    for _ in range(len(a)):
        a = -matrix @ spsolve(matrix, a) + 1
    return a


@pytest.mark.parametrize("function", [reads_history, gathers_numbers, falls_back_on_a_default, is_told_to_stop, solves])
def test_a_result_in_a_loop_is_predicted(function):
    assert reasons(agree(function, vector, vector)) == ["first call"]


def waits_for_its_data(a):
    steps = 4
    a = copy.copy(a)
    for _ in range(steps):
        a = np.tanh(a) + a.sum()
    return a


def test_a_continuation_is_kept_and_gives_the_same_bits():
    compiled = sdfgjit.jit(waits_for_its_data, strict=True)
    first, *later = (observe(compiled, vector) for _ in range(8))
    assert_same([first["result"].tobytes()] * 7, [each["result"].tobytes() for each in later])
    assert reasons(compiled) == ["first call", "continuation after the first result of `copy.copy`"]


def test_an_exit_that_keeps_being_taken_earns_one_new_trace():
    compiled, a = sdfgjit.jit(waits_for_its_data, strict=True), np.ones(6)
    assert len({compiled(a).tobytes() for _ in range(500)}) == 1
    assert reasons(compiled)[2:] == ["new trace after the first result of `copy.copy`"]


def test_a_kept_exit_teaches_only_once():
    compiled = agree(waits_for_its_data, *[vector] * 3, rtol=1e-14)
    assert compiled._subdispatchers.feedback.revision == 1


def walks_a_list(a):
    scales = [2.0, 3.0]
    for scale in scales:
        a = copy.copy(a) * scale
    return a


def test_a_continuation_that_has_lost_what_the_trace_knew_is_replaced_at_once():
    compiled = agree(walks_a_list, vector)
    count = compiled.stats.compilation_count
    assert reasons(compiled)[-1].startswith("new trace")
    assert_same(observe(walks_a_list, vector), observe(compiled, vector))
    assert compiled.stats.compilation_count == count


def only_reports(a):
    try:
        return io.BytesIO(b"text").read(), a
    except OSError:
        raise


def test_a_continuation_with_nothing_to_compute_is_not_compiled():
    assert reasons(agree(only_reports, vector, vector)) == ["first call"]


def guarded(a):
    try:
        return np.cos(a) * 2 + a[::-1] / 3
    finally:
        pass


def mostly_guarded(a, record):
    for _ in range(len(a)):
        a = guarded(guarded(guarded(np.exp(-a * a))))
        latest = record(a)  # noqa: F841
    return a


def mostly_compiled(a, record):
    for _ in range(len(a)):
        a = guarded(guarded(guarded(a)))
        a = (a * a + a * 2 + a * 3 + a * 4 + a * 5) / (1 + a * a + a * a * a * a + a * a * 2)
    return a


@pytest.mark.parametrize("function", [mostly_guarded, mostly_compiled])
def test_a_loop_is_left_to_python_if_python_does_most_of_its_array_work(function):
    compiled = agree(function, lambda rng: (*vector(rng), new_record()), rtol=1e-13)
    assert bool(compiled._subdispatchers.feedback.loop_names) == (function is mostly_guarded)


def new_record():
    return collections.namedtuple("Record", "value")


def test_a_loop_that_a_continuation_leaves_to_python_is_not_compiled_again():
    compiled, a, record = sdfgjit.jit(mostly_guarded, strict=True), np.linspace(0, 1, 6), new_record()
    first, count = compiled(a, record).tobytes(), compiled.stats.compilation_count
    assert {compiled(a, record).tobytes() for _ in range(600)} == {first}
    assert compiled.stats.compilation_count == count


class Canvas:
    def __init__(self):
        self.shown = []


def shows_its_result(a):
    a = a * 2
    canvas = Canvas()
    canvas.shown.append(a)
    return canvas.shown


def test_a_continuation_that_only_files_a_result_is_not_compiled():
    assert reasons(agree(shows_its_result, vector, vector)) == ["first call"]


class Box:
    def __new__(cls, content):  # So only Python can make one.
        return super().__new__(cls)

    def __init__(self, content):
        self.content = content


def looks_up_often(a, look=opaque(lambda k: k + 0.5)):  # noqa: B008
    a = a * 0.5 + look(0)
    a = a * 0.5 + look(1)
    a = a * 0.5 + look(2)
    return a * 0.5 + look(3)


def boxes_often(a):
    a = Box(a * 0.5).content
    a = Box(a + 1).content
    a = Box(a * 0.5).content
    return Box(a + 1).content * 2


@pytest.mark.parametrize("function", [looks_up_often, boxes_often])
def test_a_call_is_expected_to_give_what_it_has_given_in_another_place(function):
    assert len(reasons(agree(function, vector, vector))) == 2


def looks_up_anything(a, look=opaque([1, 2.5, np.float32(2), np.ones(6)].__getitem__)):  # noqa: B008
    a = a * look(0)
    a = a * look(1)
    a = a * look(2)
    return a + look(3)


def test_the_same_call_may_give_another_type_in_each_place():
    agree(looks_up_anything, vector, vector)
