"""Compares one program with NumPy: in the interpreter after each transformation, and as native code."""

import importlib.util
import re
import zlib
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from random import Random
from unittest import mock

import numpy as np

import sdfgjit
from sdfgjit.cpu.machine import host
from sdfgjit.targets.registry import backend_for

from ..agreement import agree_at_every_step, assert_same, observe
from .language import LanguageProgram
from .scripts import random_script

# Sums of integers below this are exact in a float64, in any order.
EXACT = 2.0**40
# A tolerance that only admits the other sign of zero, which regrouped sums and maxima may give.
EQUAL = 1e-300


# With these, small arrays get the schedules that a GPU has for large ones.
SMALL_GPU = {
    "MAX_ONE_BLOCK_ITERATIONS": 0,
    "MAX_INLINE_ITERATIONS": 0,
    "LONG_ROW": 8,
    "ITERATIONS_PER_LAUNCH": 4,
    "MIN_TERMS_PER_THREAD": 1,
    "MIN_SCAN_CHUNK": 4,
    "MIN_SCATTERED_STORES": 1,
    "TRIPS_PER_GRAPH": 2,
    "MIN_REPLAYS": 1,
}


def check_on_cuda(program, seed, folder):
    with ExitStack() as stack:
        for name, value in SMALL_GPU.items() if seed % 2 else ():
            stack.enter_context(mock.patch(f"sdfgjit_cuda.passes.tuning.{name}", value))
        return _check_on("cuda", program, seed, folder)


def check_on_ranks(program, seed, folder):
    """All ranks of a job call this together."""
    return _check_on("mpi", program, seed, folder)


def check_on_fpga(program, seed, folder):
    """Tight buffers leave no room for a FIFO that is too shallow to hide in."""
    widths = {"vector_width": 1 << seed % 5, "systolic_elements": 3, "systolic_columns": 16}
    target = backend_for("fpga", widths | {"longest_row": 256, "largest_plane": 16384})
    return _check_on(target, program, seed, folder)


def _check_on(target, program, seed, folder):
    module = imported(program.source, folder)
    if isinstance(program, LanguageProgram):
        return _compare_calls(module, Random(seed), target)
    return _compare(program, module, Random(seed), None, target)


def check(program, seed, folder, is_scripted=False):
    """Raise unless everything agrees. Gives the number of comparisons made."""
    if isinstance(program, LanguageProgram):
        return _compare_calls(imported(program.source, folder), Random(seed))
    # Odd seeds optimize for small caches, so that the arrays span many tiles.
    machine = replace(host(), l1_bytes=2**11, l2_bytes=2**17) if seed % 2 else host()
    with mock.patch("sdfgjit.cpu.backend.host", lambda: machine):
        return _compare(
            program, imported(program.source, folder), Random(seed), random_script(seed) if is_scripted else None
        )


def _compare(program, module, random, script, target="cpu"):
    small = [random.randint(5, 8), random.randint(5, 8), random.randint(5, 6), random.randint(1, 3)]
    tiny = [random.randint(2, 5), random.randint(2, 5), random.randint(2, 5), random.randint(0, 2)]
    low, high = (35, 60) if program.nesting > 2 else (130, 330)
    low, high = (low, high) if target == "cpu" else (low // 2, high // 3)
    steps = random.randint(2, 3) if program.nesting > 1 else random.choice([2, 5, 9, 19, 37])
    large = [random.randint(low, high) | 1, random.randint(low, high) | 1, random.randint(5, 11), steps]
    kind, threads = random.choice(["int64", "float64", "float64", "float32"]), random.randint(1, 4)
    options = {"threads": threads, "fastmath": program.is_fastmath, "transform": script, "target": target}
    compiled = sdfgjit.jit(module.kernel, strict=True, cache=False, **options)
    # Only a GPU regroups these of NumPy's sums.
    regroups = program.regroups or (target == "cuda" and re.search(r"add\.a|cumsum|bincount", program.source))
    compared = 0
    # Tiny sizes break guards, and so cost another compilation.
    for sizes in [small, large] + [tiny] * (random.random() < 0.3):
        make = _maker(module, sizes, kind, regroups)
        expected = observe(module.kernel, make)
        if expected["error"]:  # Such as the maximum of nothing, at a tiny size.
            continue
        try:
            if sizes is small and not script and target == "cpu":
                agree_at_every_step(module.kernel, make, rtol=EQUAL, fastmath=program.is_fastmath)
            assert_same(expected, observe(compiled, make), rtol=EQUAL)
        except Exception as error:
            error.add_note(f"with n, m, depth, steps = {sizes}, {make.keywords}, threads={threads}")
            raise
        compared += 1
    return compared


def _compare_calls(module, random, target="cpu"):
    """The first calls learn the types of callbacks' results, and the last ones go through a dispatch stub."""
    compiled = sdfgjit.jit(strict=True, cache=False, target=target)(module.kernel)
    dtype, is_aliased = random.choice(["int64", "float64"]), random.random() < 0.2
    for compared, n in enumerate(sizes := (5, 5, 5, 5, 5, 9)):
        make = partial(module.arguments, n=n, dtype=dtype, is_aliased=is_aliased)
        expected = observe(module.kernel, make)
        try:
            assert_same(expected, observe(compiled, make), rtol=EQUAL)
        except sdfgjit.UnsupportedError:
            return compared
    return len(sizes)


def _maker(module, sizes, dtype, regroups):
    """Fractions pin the order of rounding. Where sums may be regrouped, the data are integers that stay exact."""
    make = partial(_arguments, module, sizes)
    if dtype == "int64" or not regroups:
        return partial(make, dtype=dtype, whole=dtype == "int64")
    floats, integers = (partial(make, dtype=name, whole=True) for name in ("float64", "int64"))
    rounded, exact = (_numbers(observe(module.kernel, each)) for each in (floats, integers))
    return floats if np.array_equal(rounded, exact) and np.all(abs(rounded) < EXACT) else integers


def _arguments(module, sizes, generator, dtype, whole):
    def fill(*shape):
        return (generator.integers(-2, 3, shape) if whole else generator.uniform(-2, 2, shape)).astype(dtype)

    return module.arguments(fill, generator.integers(0, sizes[0], sizes[0]), *sizes)


def _numbers(observed):
    results = observed["result"] if isinstance(observed["result"], tuple) else (observed["result"],)
    return np.concatenate([np.ravel(each) for each in (*results, *observed["arguments"]) if each is not None])


def imported(source, folder):
    path = folder / f"program_{zlib.crc32(source.encode()):08x}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
