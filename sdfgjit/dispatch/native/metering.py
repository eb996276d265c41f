"""The code with which a dispatch stub counts its calls, and times the long ones and a sample of the short ones."""

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sdfgjit.dispatch.meter import Meter
from sdfgjit.dispatch.native.writer import ObjectWriter, address

# After a call of fewer nanoseconds than this, only one call in `_SAMPLING` is timed, and stands for all of them.
_SHORT_CALL = 20_000
_SAMPLING = 64
_READ_CLOCK = ctypes.cast(ctypes.CDLL(None).clock_gettime, ctypes.c_void_p).value or 0


def count_calls(out: ObjectWriter, meter: Meter, change: int) -> None:
    """Write code that adds to the number of calls."""
    _add(out, _address_of(out, meter), Meter.calls.offset, change)


@contextmanager
def timed(out: ObjectWriter, meter: Meter) -> Iterator[None]:
    """Write a block whose time goes to the meter. The GIL must be held at both its ends."""
    counters, start = _address_of(out, meter), out.slot("i64", "0")
    bits = out.field("i64", counters, Meter.untimed_bits.offset)
    is_timed = out.compare("eq", out.value(f"and i64 {bits}, {out.field('i64', counters, Meter.calls.offset)}"), 0)
    with out.when(is_timed):
        out.store("i64", _now(out), start)
    yield
    with out.when(is_timed):
        elapsed = out.value(f"sub i64 {_now(out)}, {out.field('i64', start)}")
        is_short = out.compare("slt", elapsed, _SHORT_CALL)
        skipped = out.value(f"select i1 {is_short}, i64 {bits}, i64 0")
        weight = out.value(f"add i64 {skipped}, 1")
        _add(out, counters, Meter.nanoseconds.offset, out.value(f"mul i64 {elapsed}, {weight}"))
        next_bits = out.value(f"select i1 {is_short}, i64 {_SAMPLING - 1}, i64 0")
        out.store("i64", next_bits, counters, Meter.untimed_bits.offset)


def _address_of(out: ObjectWriter, meter: Meter) -> str:
    """Return the address of the meter's memory, which the stub keeps alive."""
    out.constant(meter)
    return address(ctypes.addressof(meter))


def _add(out: ObjectWriter, counters: str, offset: int, change: str | int) -> None:
    out.store("i64", out.value(f"add i64 {out.field('i64', counters, offset)}, {change}"), counters, offset)


def _now(out: ObjectWriter) -> str:
    """Write code that reads the monotonic clock, and return its nanoseconds."""
    parts = out.slot("[2 x i64]")
    out.api("i32", _READ_CLOCK, f"i32 {time.CLOCK_MONOTONIC}", parts)
    whole = out.value(f"mul i64 {out.field('i64', parts)}, 1000000000")
    return out.value(f"add i64 {whole}, {out.field('i64', parts, 8)}")
