import numpy as np
import pytest
from agreement import assert_same, layouts, observe

import sdfgjit


def operands(rng):
    """The arguments that the functions under test ask for by name."""
    return {
        "x": rng.normal(size=6),
        "y": rng.normal(size=6),
        "single": rng.normal(size=6).astype(np.float32),
        "waves": rng.normal(size=6) + 1j * rng.normal(size=6),
        "special": np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2.0]),
        "index": np.array([2, 0, -1, 1, 1, 2]),
        "pairs": np.array([[0, 1], [2, 1]]),
        "signed": np.array([1, -2, 100, -128, 0, 127], np.int8),
        "unsigned": np.array([1, 2, 200, 255, 0, 7], np.uint8),
        "mask": np.array([1, 0, 1, 1, 0, 0], bool),
        "rows": rng.normal(size=(3, 4)),
        "columns": np.asfortranarray(rng.normal(size=(3, 4))),
        "row": rng.normal(size=(1, 4)),
        "strided": rng.normal(size=(6, 8))[::2, ::-2],
        "square": rng.normal(size=(3, 3)) + 3 * np.eye(3),
        "cube": rng.normal(size=(2, 3, 4)),
        "rotated": rng.normal(size=(4, 2, 3)).transpose(1, 2, 0),
        "empty": np.zeros(0),
        "no_rows": np.zeros((0, 4)),
        "point": np.array(1),
        "n": 3,
        "negative": -2,
        "huge": 2**62 + 1,
        "s": 1.5,
        "half": 0.5,
    }


def maker(function, replaced):
    def make(rng):
        code, named = function.__code__, operands(rng) | replaced
        return [named[name] for name in code.co_varnames[: code.co_argcount]]

    return make


@pytest.fixture
def like_numpy():
    """Like `agree`, with arguments by name. It also compares axis orders, and insists on the error being `raises`."""

    def check(function, rtol=0.0, raises=None, callbacks=(), **replaced):
        make, compiled = maker(function, replaced), sdfgjit.jit(strict=True)(function)
        want, got = observe(function, make), observe(compiled, make)
        assert raises or compiled.explain(*make(np.random.default_rng(0))).callbacks == callbacks
        assert want["error"] is raises
        assert_same(want, got, rtol)
        assert layouts(got["result"]) == layouts(want["result"])

    return check


@pytest.fixture
def raises_in_compiled_code():
    """The function is called behind a test of data, so that its error cannot be left to plain Python."""

    def check(function, error):
        def guarded(is_on, arguments):
            if is_on[0]:
                function(*arguments)

        def make(rng):
            return np.ones(1, bool), tuple(maker(function, {})(rng))

        want = observe(guarded, make)
        assert want["error"] is error
        assert_same(want, observe(sdfgjit.jit(strict=True)(guarded), make))

    return check


@pytest.fixture
def refused():
    def check(function):
        report = sdfgjit.jit(function).explain(*maker(function, {})(np.random.default_rng(0)))
        assert report.callbacks or not report.compiled

    return check
