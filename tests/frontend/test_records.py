"""Record arrays, and arguments whose dtype or class does not compile."""

import tracemalloc

import numpy as np
import pytest
from agreement import agree, agree_at_every_step

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Callback

FIELDS = [("flag", "i1"), ("price", "f8"), ("volume", "i4")]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
UNIFORM = np.dtype([("flag", "i8"), ("price", "f8"), ("volume", "u8")])
NESTED = np.dtype([("ok", "?"), ("place", "f4", (2, 3)), ("inner", [("z", "c16"), ("n", "u2")]), ("name", "U3")])
BODIES = np.dtype([("place", "f8", 3), ("speed", "f8", 3), ("mass", "f8")])
layouts = pytest.mark.parametrize("dtype", [PACKED, ALIGNED, UNIFORM], ids=["packed", "aligned", "uniform"])


def table(dtype, view=lambda t: t, length=12):
    def make(rng):
        made = np.zeros(length, dtype)
        for name in dtype.names:
            made[name] = rng.integers(1, 90, made[name].shape) / (4 if dtype[name].base.kind == "f" else 1)
        return (view(made),)

    return make


def as_recarray(t):
    return t.view(np.recarray)


def callbacks_of(compiled):
    """The callbacks in all that has been compiled."""
    sdfgs = [each.trace.sdfg for each in compiled._table.specializations()]
    bodies = [part.body for sdfg in sdfgs for part in (sdfg, *sdfg.functions.values())]
    return [node for body in bodies for node in walk(body) if isinstance(node, Callback)]


def natively(function, *makers):
    compiled = agree(function, *makers)
    assert not [each.name for each in callbacks_of(compiled)]
    return compiled


def by_rows(t):
    peak = 0.0
    for i in range(len(t)):
        peak = max(peak, t[i]["price"])
        t[i]["flag"] = t["price"][i] < 0.5 * peak
    for row in t[1:]:
        row["volume"] += row[0] + len(row)
    t[0], t[-1] = t[-1], t[0]
    t[2] = (1, 2.5, np.int16(7))
    return peak, t, t[3], (t["price"] * t["volume"]).sum()


@layouts
def test_rows(dtype):
    natively(by_rows, table(dtype), table(dtype, lambda t: t[::-2]), table(dtype, length=2))


@pytest.mark.parametrize("dtype", [PACKED, ALIGNED], ids=["packed", "aligned"])
def test_every_pass_keeps_the_meaning(dtype):
    agree_at_every_step(by_rows, table(dtype, length=5))


@layouts
def test_fields(dtype):
    def by_fields(t):
        price = t["price"]
        t["price"] *= 2
        price[1:] = price[:-1]
        t["volume"][price > 20] = 3
        t["flag"] = np.where(price > t["volume"], 1, 0)
        t[:3] = t[1:4]
        picked = price[t["flag"]], t[t["flag"] > 0], t[np.array([2, 0])], price.astype(np.float32)
        return price, price.max(), np.sqrt(price), np.cumsum(t["volume"]), picked, t.shape, t.size, t.dtype

    natively(by_fields, table(dtype))


@layouts
def test_a_view_of_a_field_stays_a_view(dtype):
    def written(t):
        np.asarray(t["price"])[0] = 1.5
        np.add(t["price"], 1, out=t["price"])
        t["price"].reshape(3, 4)[1] = 7
        t[["flag", "volume"]][0] = (3, 4)
        t.sort(order="price")
        return t["price"][0], bool(t[:1]["flag"]), np.concatenate([t, t[:1]])

    agree(written, table(dtype))


@layouts
def test_made_inside(dtype):
    def collected(x):
        out, count = np.zeros(2, dtype), 0
        for i in range(len(x)):
            if x[i] > 0.3:
                if count == len(out):
                    larger = np.zeros(2 * count, dtype=out.dtype)
                    larger[:count] = out
                    out = larger
                out[count]["price"], out[count]["volume"] = x[i], i
                count += 1
        return out[:count], out, out, out.copy(), np.zeros_like(out)

    natively(collected, lambda rng: (rng.random(20),), lambda rng: (np.zeros(3),))


def test_one_object_for_every_callback():
    def kept(n):
        out, seen = np.zeros(n, [("a", "f8"), ("b", "i2")]), {}
        view = out[:]
        for each in out, view, out, view:
            vars(kept).setdefault("seen", seen)[len(seen)] = each
        del kept.seen
        out[1]["b"] = 5
        return seen, out, view

    agree(kept, lambda rng: (3,))


def test_attributes():
    def updated(t):
        for row in t:
            row.price += row.volume
        t.flag = 2
        t[0].volume = t.price[1]
        return t.price, t[2:], t[1], t.size

    natively(updated, table(PACKED, as_recarray), table(UNIFORM, as_recarray))
    agree(updated, table(PACKED))


def test_fields_with_axes_and_fields():
    def filled(t):
        for i in range(len(t)):
            t[i]["ok"] = i % 2
            t[i]["place"][1, i] = i
            t[i]["inner"]["z"] = i + 2j
            t["inner"][i]["n"] += 3
        t["name"][0] = "abc"
        t[1] = t[0]
        return t["place"].sum(axis=0), t["inner"], t[2]["inner"]["z"], t["place"][:, 1]

    agree(filled, lambda rng: (np.zeros(3, NESTED),))

    def moved(bodies):
        for body in bodies:
            body["place"] += 0.5 * body["speed"] / body["mass"]
        bodies[0] = ((1, 2, 3), bodies[1]["speed"], 4)
        bodies[2] = bodies[2]["speed"] * 2, bodies[2]["place"] * 2, 1
        return bodies["place"].max(axis=0), bodies["speed"] * 2, bodies[3]["place"]

    natively(moved, table(BODIES))


@layouts
def test_unpacked_rows_and_recursion(dtype):
    def turnover(t, k):
        if k >= len(t):
            return 0.0
        flag, price, volume = t[k]
        t["price"][k] = flag
        return price * volume + turnover(t, k + 1) + turnover(t[:3], k + 9)

    natively(lambda t, k: turnover(t, k), lambda rng: (*table(dtype, length=60)(rng), 0))


def test_an_attribute_of_an_object():
    class Book:
        def __init__(self, trades):
            self.trades, self.code = trades, "ab" * 40

        def marked(self):
            for trade, letter in zip(self.trades, self.code, strict=False):
                trade["flag"] = ord(letter)

    natively(Book.marked, lambda rng: (Book(*table(PACKED)(rng)),))


def test_two_axes():
    def summed(t):
        t[1, 2]["price"] = t[0][1]["volume"]
        return t["price"].sum(axis=1), t[:, 1], t[1]["flag"]

    natively(summed, table(PACKED, lambda t: t.reshape(3, 4)), table(UNIFORM, lambda t: t.reshape(3, 4)))


def test_overlapping_arguments():
    def shifted(t, prices):
        for i in range(1, len(t)):
            t[i]["price"] = prices[i - 1] + 1

    def make(rng):
        (t,) = table(UNIFORM)(rng)
        return t, t["price"]

    natively(shifted, lambda rng: (*table(UNIFORM)(rng), rng.random(36)[::3]), make)


@pytest.mark.parametrize("value", [300, np.int64(300), 2.9, np.float64(300), float("nan"), np.uint8(200), 1j])
def test_conversions_and_their_errors(value):
    def one(t, value):
        t[0]["flag"] = value

    def whole(t, value):
        t[0] = (1, 2.0, 3)
        t[1] = (value, 4.0, 5)

    for function in one, whole:
        agree(function, lambda rng: (*table(PACKED)(rng), value))


def test_errors():
    def read_only(t):
        t.flags.writeable = False
        return t

    def stored(t):
        t[0]["price"] = 1

    agree(stored, table(PACKED, read_only), table(PACKED, length=0), table(BODIES))
    agree(lambda t: 1 if t else 2, table(PACKED))


def test_stubs_tell_dtypes_and_names_apart():
    compiled, (t,) = sdfgjit.jit(strict=True)(lambda t: t[0]["flag"]), table(np.dtype(FIELDS))(np.random.default_rng(0))
    for _ in range(100):
        assert compiled(t) == t[0]["flag"]
    t.dtype.names = "price", "flag", "volume"
    for each in t, as_recarray(t), t.astype(UNIFORM):
        assert repr(compiled(each)) == repr(each[0]["flag"])


def test_memory_stays_flat():
    compiled, (t,) = sdfgjit.jit(strict=True)(lambda t: (t, t[1:], t.copy())), table(PACKED)(np.random.default_rng(0))
    for _ in range(300):
        compiled(t)
    tracemalloc.start()
    for _ in range(3000):
        compiled(t)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 30_000


@pytest.mark.parametrize(
    "other",
    [np.arange(4, dtype=np.float16), np.arange(4).astype("M8[D]"), np.arange(4).astype("m8[s]"), np.ma.arange(4)],
    ids=["float16", "datetime64", "timedelta64", "masked"],
)
def test_an_array_that_does_not_compile_costs_only_its_own_operations(other):
    def smoothed(other, x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]
        return other[1] - other[0]

    x, expected, compiled = np.ones(9), np.ones(9), sdfgjit.jit(strict=True)(smoothed)
    assert repr(compiled(other, x)) == repr(smoothed(other, expected))
    assert x.tolist() == expected.tolist()
    assert {each.line.number for each in callbacks_of(compiled)} == {smoothed.__code__.co_firstlineno + 3}


@pytest.mark.parametrize("values", [[-1.0, -0.0, 0.0], [np.nan, 1.0, np.nan, 3.0, 2.0], [-2.0, 4.0]])
def test_a_running_extreme_keeps_its_class(values):
    def extremes(t):
        high, low, last = 0.0, 0.0, float("nan")
        for row in t:
            high, low, last = max(high, row["price"]), min(row["price"], low), max(last, high)
        return high, low, last

    natively(extremes, lambda rng: (np.array([(0, each, 0) for each in values], PACKED),))
