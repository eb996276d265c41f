"""Any name becomes an identifier of its own."""

import re

from sdfgjit.cxx.identifiers import Identifiers

NAMES = ["x", "x_", "_x", "__x__", "#x", "x_2", "x 2", "X", "", "_", "#", "0", "v0", "é", "e", "\u03b1", "alpha", "数"]
NAMES += ["a__b", "a.b", "int", "threadIdx", "sin", "NULL", "sj", "__CUDACC__", "SJ_FUNCTION", "\u0301", "\ud800"]


def test_distinct_stable_and_not_reserved() -> None:
    identifiers = Identifiers()
    given = [identifiers(name) for name in NAMES]
    assert len(set(given)) == len(NAMES)
    assert [identifiers(name) for name in reversed(NAMES)] == given[::-1]
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9]*_([A-Za-z0-9]+_)*", each) for each in given)


def test_readable() -> None:
    names = ["row_sum", "#threads", "threads", "Δt", "größe"]
    assert list(map(Identifiers(), names)) == ["row_sum_", "threads_", "threads_2_", "Delta_t_", "gro_u00df_e_"]
