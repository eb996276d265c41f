"""Compares one form of the sweep with NumPy. Run as a script, it does so for many settings of every form."""

import argparse
import ast
import linecache
import re
import warnings
import zlib
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
from agreement import assert_same, layouts, observe
from sweep_forms import FORMS
from sweep_operands import NAMES, Setting

import sdfgjit
from sdfgjit.report.explain import callbacks_of

# In units of the last place of the least precise dtype involved, relative to a typical element.
_ROUNDING_ULPS = 500


@cache
def _function(form, is_guarded):
    """Behind a test of data, an error has to come from compiled code."""
    names = sorted({node.id for node in ast.walk(ast.parse(form)) if isinstance(node, ast.Name)} & NAMES)
    text = f"def form({', '.join(['is_on', *names])}):\n    if {'is_on[0]' if is_guarded else True}:\n"
    text += f"        return {form}\n"
    file, scope = f"<sweep {zlib.crc32(text.encode())}>", {"np": np}
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), scope)
    return scope["form"], names


def forget_sources():
    """Left in the cache, the texts would be taken for inputs at a prompt when other tests look for a source."""
    _function.cache_clear()
    for file in [name for name in linecache.cache if name.startswith("<sweep ")]:
        del linecache.cache[file]


def _maker(form, setting):
    return lambda rng: [np.ones(1, bool), *setting.operands(_function(form, False)[1])]


def _observed(function, make):
    with warnings.catch_warnings(action="ignore"):
        return observe(function, make)


def numpy_accepts(form, setting):
    return _observed(_function(form, False)[0], _maker(form, setting))["error"] is None


def _leaves(value):
    if isinstance(value, (tuple, list)):
        return [leaf for member in value for leaf in _leaves(member)]
    return [value] if isinstance(value, (np.ndarray, np.generic)) else []


def _with_replaced(value, kinds, is_replaced, replacement):
    """The value with some elements replaced, in its arrays and scalars of these kinds of dtype."""
    if isinstance(value, (tuple, list)):
        return type(value)(_with_replaced(member, kinds, is_replaced, replacement) for member in value)
    if isinstance(value, dict):
        return {key: _with_replaced(member, kinds, is_replaced, replacement) for key, member in value.items()}
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in kinds:
        cleaned = np.where(is_replaced(value), replacement, value)
        return cleaned if isinstance(value, np.ndarray) else cleaned[()]
    return value


def _compare(want, got, accuracy):
    assert got["error"] is want["error"], f"{got['error']}, NumPy gives {want['error']}"
    if want["error"]:
        return
    assert layouts(got["result"]) == layouts(want["result"]), "axis order, or whether it is writeable"
    inexact = [leaf.dtype for leaf in _leaves([want["result"], want["arguments"]]) if leaf.dtype.kind in "fc"]
    if kinds := {"product": "c", "chain": "fc"}.get(accuracy):
        want, got = _with_replaced((want, got), kinds, lambda x: ~np.isfinite(x), np.nan)
    # Complex products and quotients may use FMA.
    if accuracy not in ("exact", "extreme") or any(dtype.kind == "c" for dtype in inexact):
        assert_same(want, got, _ROUNDING_ULPS * max(float(np.finfo(each).eps) for each in [float, *inexact]))
    elif accuracy == "extreme":
        assert_same(*_with_replaced((want, got), "f", lambda x: x == 0, 0))
    else:
        assert_same(want, got)


def check(form, setting, is_brief=False):
    """Makes several calls, which one specialization tends to serve. Gives the callbacks of those that NumPy accepts."""
    compiled, callbacks = {}, set()
    special = replace(setting, is_special=True, seed=setting.seed + 1)
    for each in (setting, special) if is_brief else (setting, special, setting.resized()):
        make = _maker(form, each)
        want = _observed(_function(form, False)[0], make)
        function = _function(form, want["error"] is not None)[0]
        if function not in compiled:
            compiled[function] = sdfgjit.jit(strict=True, cache=False)(function)
        try:
            _compare(want, _observed(compiled[function], make), FORMS[form])
        except Exception as error:
            error.add_note(f"{form}\nwith {each}")
            raise
        if not want["error"]:
            members = compiled[function].specializations_for(*make(None))
            callbacks.update(*(callbacks_of(member.trace.sdfg) for member in members))
    return callbacks


def drawn_settings(form, seed):
    rng = np.random.default_rng([seed, zlib.crc32(form.encode())])
    while True:
        yield Setting.drawn(rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", type=int, default=8, help="for each form")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression that the forms must contain")
    options, tally = parser.parse_args(), Counter()
    for form in filter(re.compile(options.only).search, FORMS):
        for _, setting in zip(range(options.settings), drawn_settings(form, options.seed), strict=False):
            try:
                callbacks = check(form, setting)
                tally["agreed through a callback" if callbacks else "agreed"] += 1
                if callbacks:
                    print("CALLBACK", *callbacks, "with", setting, flush=True)
            except Exception as error:
                tally["failed"] += 1
                print(f"FAILED {type(error).__name__}: {error}"[:700], *error.__notes__[-1:], "", sep="\n", flush=True)
    print(dict(tally))
    return bool(tally["failed"])


if __name__ == "__main__":
    raise SystemExit(main())
