"""The long mode: checks random programs, each in a process of its own, and prints those that fail, shrunk."""

import argparse
import multiprocessing
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sdfgjit

from . import language
from .checking import check
from .programs import generate
from .shrinking import shrink


class Failure(NamedTuple):
    kind: str
    details: str = ""


def attempt(program, seed, folder, timeout):
    """How the program fails, if it does. A crash or a hang counts too."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(sender, program, seed, folder))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else Failure(f"no answer in {timeout} s")
    except EOFError:
        child.join()
        return Failure(f"crash with exit code {child.exitcode}")
    finally:
        child.kill()
        child.join()
        receiver.close()


def _report(sender, program, seed, folder):
    try:
        check(program, seed, folder)
    except Exception as error:
        cause = error.__cause__ or error
        origin = traceback.extract_tb(cause.__traceback__)[-1]
        kind = f"{type(cause).__name__} in {Path(origin.filename).name}:{origin.name}"
        sender.send(Failure(kind, "".join(traceback.format_exception(error, limit=-3))))
    else:
        sender.send(None)


def _warm_up(matrix):
    return matrix @ matrix + 1


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="start no program after this long (default: 1)")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program; the others follow it")
    parser.add_argument("--step", type=int, default=1, help="between seeds; those of the form 3k + 2 hold an idiom")
    parser.add_argument("--count", type=int, default=sys.maxsize, help="stop after this many programs")
    parser.add_argument("--timeout", type=float, default=120, help="the seconds after which a program has hung")
    parser.add_argument("--language", action="store_true", help="draw on objects, containers and callbacks")
    parser.add_argument("--no-shrink", action="store_true", help="print failing programs as they were generated")
    options = parser.parse_args(argv)
    sdfgjit.jit(_warm_up, cache=False)(np.eye(64))  # Each child inherits the loaded compiler and runtime.
    deadline, checked, failed = time.monotonic() + 60 * options.minutes, 0, []
    with tempfile.TemporaryDirectory() as folder:
        while checked < options.count and time.monotonic() < deadline:
            seed, checked = options.seed + checked * options.step, checked + 1
            if not _examine(seed, Path(folder), options):
                failed.append(seed)
    print(f"{checked} programs from seed {options.seed}; {len(failed)} failed", *failed)
    return 1 if failed else 0


def _examine(seed, folder, options):
    program = language.generate(seed) if options.language else generate(seed)
    if not (failure := attempt(program, seed, folder, options.timeout)):
        return True

    def still_fails(candidate):
        nonlocal failure
        found = attempt(candidate, seed, folder, options.timeout)
        if is_same := found is not None and found.kind == failure.kind:
            failure = found
        return is_same

    print(f"==== seed {seed}: {failure.kind}", flush=True)
    program = program if options.no_shrink else shrink(program, still_fails)
    print(program.source, failure.details, sep="\n", flush=True)
    return False


if __name__ == "__main__":
    sys.exit(main())
