"""Time single NumPy calls, compiled against plain, on one thread.

Nothing fuses here, so this is the least that compiling gains. Small calls are repeated in a compiled loop, as in use.
"""

import argparse
import ast
import linecache
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import sdfgjit
from benchmarks.harness.errors import UsageError
from benchmarks.harness.timing import best_times
from benchmarks.report.tables import print_header, print_row

_CALLS = """
x ** 1.7; x ** y; x ** 3; single ** 1.7; 2.0 ** x; bins ** 3; np.exp(x); np.log(x); np.sin(x); np.tanh(x)
np.arctan2(x, y); np.hypot(x, y); np.logaddexp(x, y); x % 0.3; x // y; bins % 7; bins // (bins + 1); np.gcd(bins, 360)
np.exp(z); np.abs(z); z / z[::-1]; np.sqrt(z); np.angle(z); z ** 2; np.sinc(x); np.round(x, 2); np.frexp(x)
x.sum(); x.max(); x.var(); m.sum(0); m.std(1); tall.sum(1); tall.sum(0); tall.max(0); np.ptp(x)
np.average(x, weights=y)
x.argmax(); single.argmin(); bins.argmax(); m.argmax(0); m.argmax(1); tall.argmax(1); tall.argmin(0); m.T.argmax()
half.argmax(); half.any(); half.all(); rare.any(); (x > 2).any(); np.count_nonzero(half); np.count_nonzero(x)
np.nansum(x); np.nanmean(x); np.nanmax(x); np.nanstd(x); np.nanargmax(x); np.nan_to_num(x)
np.isclose(x, y); np.allclose(x, y); np.array_equal(x, y); np.linalg.norm(x); np.linalg.norm(tall, axis=1)
x[half]; x[rare]; x[~rare]; np.flatnonzero(rare); np.nonzero(m > 0.5); np.argwhere(m > 0.99); tall[tall[:, 0] > 0.5]
x[order]; m[rows]; np.take(x, order); np.take_along_axis(m, m.argmax(1, keepdims=True), 1); m[np.ix_(rows, rows)]
np.where(half, x, y); np.select([half, rare], [x, y]); np.choose(bins % 2, [x, y]); np.clip(x, 0.2, 0.8)
np.cumsum(x); np.cumsum(bins); m.cumsum(0); m.cumsum(1); np.maximum.accumulate(x); np.diff(x); np.gradient(m)
np.trapezoid(y, x); np.unwrap(x * 9)
np.convolve(x, x[:5]); np.convolve(x, x[:101], "same"); np.correlate(m[0], m[1], "full"); np.convolve(z, z[:9])
np.searchsorted(table, x); np.searchsorted(rising, x); np.searchsorted(rising, rising); np.digitize(x, table)
np.interp(x, table, table); np.interp(rising, table, table); np.interp(x, rising, y); np.interp(0.3, rising, y)
np.bincount(bins); np.bincount(bins, x); np.bincount(order); np.add.at(y, bins, x)
np.histogram(x, 50); np.histogram(x, table); np.histogram2d(x, y, 20)
np.einsum("ij,ij->i", m, m); np.einsum("ij,ij->j", m, m); np.einsum("ij,ji", m, m); np.einsum("ij,jk", m, m)
np.einsum("ij,j", m, m[0]); np.einsum("ij,ik->jk", tall, tall); np.einsum("ij,ik->ijk", tall, tall)
np.einsum("bij,bjk->bik", stack, stack); np.einsum("bij,bj->bi", stack, stack[:, 0]); np.einsum("bii->b", stack)
np.einsum("i,ij,j", m[0], m, m[1]); stack @ stack; np.tensordot(m, m, 1); np.vecdot(tall, tall); np.trace(m)
np.outer(m[0], m[1]); np.kron(m[:30, :30], m[:30, :30]); np.cross(tall, tall[::-1]); np.polyval(table[:6], x)
np.cov(tall.T); np.corrcoef(x, y); np.vander(x, 4)
np.concatenate((x, y)); np.stack((x, y), 1); np.roll(m, 1, 1); np.tile(x, 2); np.repeat(x, 2); np.repeat(x, bins % 3)
np.pad(m, 2); np.pad(m, 2, "wrap"); m.T.copy(); np.rot90(m).copy(); np.delete(x, 5); np.insert(x, 5, 0.0); np.triu(m)
np.zeros(x.shape); np.ones_like(x); np.eye(len(m)); np.diag(m[0]); np.arange(len(x)); np.linspace(0, 1, len(x))
np.meshgrid(m[0], m[1]); np.indices(m.shape); np.triu_indices(len(m)); np.logspace(0, 1, len(x)); np.hanning(len(x))
np.fft.fftfreq(len(x)); np.fft.fftshift(m); np.unravel_index(order, m.shape)
"""
_SMALL_REPEATS = 200
_ROUNDS = 6


def _operands(side: int) -> dict[str, Any]:
    """The arrays that the calls name. Most have `side` squared elements."""
    rng, size = np.random.default_rng(0), side * side
    return {
        "x": rng.random(size),
        "y": rng.random(size),
        "single": rng.random(size, np.float32),
        "z": rng.random(size) + 1j * rng.random(size),
        "m": rng.random((side, side)),
        "tall": rng.random((size // 3, 3)),
        "stack": rng.random((size // 16, 4, 4)),
        "half": rng.random(size) < 0.5,
        "rare": rng.random(size) < 0.001,
        "bins": rng.integers(0, min(size, 100), size),
        "order": rng.permutation(size),
        "rows": rng.permutation(side),
        "rising": np.sort(rng.random(size)),
        "table": np.sort(rng.random(100)),
    }


def _keep(result: Any) -> Any:
    """Reads every element, so that no part of a result is dead."""
    if isinstance(result, tuple):
        return sum([_keep(each) for each in result])
    return 0 if result is None else np.count_nonzero(result)


def _function(call: str, names: list[str], is_looped: bool) -> Callable[..., Any]:
    """A function of `log` and the operands `names`, which makes the call once, or once for each element of `log`."""
    body = f"return {call}"
    if is_looped:
        # The store keeps the call from being moved out of the loop.
        body = (
            f"for i in range(len(log)):\n        {names[0]}[:1] = {names[0]}[:1] * True\n        log[i] = keep({call})"
        )
    text = f"def timed(log, {', '.join(names)}):\n    {body}\n"
    file = f"<{call} {is_looped}>"
    # The compiler reads a function's source from here.
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    scope = {"np": np, "keep": _keep}
    exec(compile(text, file, "exec"), scope)
    return scope["timed"]


def _times(call: str, operands: dict[str, Any], is_looped: bool) -> list[float]:
    """The seconds of one call in NumPy, and compiled."""
    names = sorted({node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)} - {"np", "len"})
    function = _function(call, names, is_looped)
    arguments = [np.zeros(_SMALL_REPEATS), *(operands[name].copy() for name in names)]
    jitted = sdfgjit.jit(strict=True, threads=1)(function)
    if callbacks := jitted.explain(*arguments).callbacks:
        print(f"{call} is left to Python: {callbacks}", file=sys.stderr)
    times = best_times([partial(function, *arguments), partial(jitted, *arguments)], _ROUNDS, time.thread_time)
    return [seconds / _SMALL_REPEATS for seconds in times] if is_looped else times


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", nargs="?", default="", help="only the calls that match this regular expression")


def run(options: argparse.Namespace) -> None:
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        raise UsageError("set OPENBLAS_NUM_THREADS=1: only this thread's time is counted")
    calls = [call for call in re.split("; |\n", _CALLS.strip()) if re.search(options.pattern, call)]
    if not calls:
        raise UsageError(f"no call matches {options.pattern}")
    large_operands, small_operands = _operands(1000), _operands(8)
    large_gains, small_gains = [], []
    print_header("call", "NumPy on 10^6, ms", "speed-up", "NumPy on 64, us", "speed-up")
    for call in calls:
        large, large_compiled = _times(call, large_operands, is_looped=False)
        small, small_compiled = _times(call, small_operands, is_looped=True)
        large_gains.append(large / large_compiled)
        small_gains.append(small / small_compiled)
        cells = f"{large * 1e3:.3g}", f"{large_gains[-1]:.2f}", f"{small * 1e6:.3g}", f"{small_gains[-1]:.2f}"
        print_row(f"`{call}`", *cells)
    large_mean, small_mean = map(statistics.geometric_mean, (large_gains, small_gains))
    print_row(f"geometric mean of {len(calls)}", "", f"{large_mean:.2f}", "", f"{small_mean:.2f}")
