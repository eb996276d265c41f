"""The long mode: checks random programs in child processes, and prints those that fail, shrunk."""

import argparse
import gc
import multiprocessing
import sys
import tempfile
import time
import traceback
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sdfgjit

from . import language
from .checking import check, check_on_cuda, check_on_fpga
from .programs import generate
from .shrinking import shrink

# The programs of one child, which share its warm caches.
BATCH = 50


class Failure(NamedTuple):
    kind: str
    details: str = ""


def attempt(programs, folder, options):
    """How each program fails, if it does, up to the first that does. A crash or a hang counts too."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(sender, programs, folder, options))
    child.start()
    sender.close()
    outcomes = []
    try:
        while len(outcomes) < len(programs) and not any(outcomes):
            is_answered = receiver.poll(options.timeout)
            outcomes.append(receiver.recv() if is_answered else Failure(f"no answer in {options.timeout} s"))
    except EOFError:
        child.join()
        outcomes.append(Failure(f"crash with exit code {child.exitcode}"))
    finally:
        child.kill()
        child.join()
        receiver.close()
    return outcomes


def _report(sender, programs, folder, options):
    gc.set_threshold(200_000)
    for seed, program in programs:
        try:
            if options.cuda:
                check_on_cuda(program, seed, folder)
            elif options.fpga:
                check_on_fpga(program, seed, folder)
            else:
                check(program, seed, folder, options.scripts)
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
    parser.add_argument("--minutes", type=float, default=1, help="start no batch after this long (default: 1)")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program; the others follow it")
    parser.add_argument("--step", type=int, default=1, help="between seeds; those of the form 3k + 2 hold an idiom")
    parser.add_argument("--count", type=int, default=sys.maxsize, help="stop after this many programs")
    parser.add_argument("--longest", type=int, default=sys.maxsize, help="skip programs of more lines, for speed")
    parser.add_argument("--timeout", type=float, default=120, help="the seconds after which a program has hung")
    parser.add_argument("--language", action="store_true", help="draw on objects, containers and callbacks")
    parser.add_argument("--scripts", action="store_true", help="first apply random transformations by name")
    parser.add_argument("--cuda", action="store_true", help="compile for a GPU, or for the emulator if that is on")
    parser.add_argument("--fpga", action="store_true", help="compile for an FPGA; set SDFGJIT_FPGA_MODE=sim")
    parser.add_argument("--no-shrink", action="store_true", help="print failing programs as they were generated")
    options = parser.parse_args(argv)
    sdfgjit.jit(_warm_up, cache=False)(np.eye(64))  # Each child inherits the loaded compiler and runtime.
    deadline, checked, failed = time.monotonic() + 60 * options.minutes, 0, []
    draw, waiting = language.generate if options.language else generate, []
    drawn = ((seed, draw(seed)) for seed in count(options.seed, options.step))
    drawn = ((seed, program) for seed, program in drawn if len(program.lines) <= options.longest)
    with tempfile.TemporaryDirectory() as folder:
        while checked < options.count and time.monotonic() < deadline:
            programs = [*waiting, *islice(drawn, min(BATCH, options.count - checked) - len(waiting))]
            outcomes = attempt(programs, Path(folder), options)
            waiting = programs[len(outcomes) :]
            for (seed, program), failure in zip(programs, outcomes, strict=False):
                checked += 1
                if failure:
                    _examine(seed, program, failure, Path(folder), options)
                    failed.append(seed)
    print(f"{checked} programs from seed {options.seed}; {len(failed)} failed", *failed)
    return 1 if failed else 0


def _examine(seed, program, failure, folder, options):
    def still_fails(candidate):
        nonlocal failure
        (found,) = attempt([(seed, candidate)], folder, options)
        if is_same := found is not None and found.kind == failure.kind:
            failure = found
        return is_same

    print(f"==== seed {seed}: {failure.kind}", flush=True)
    program = program if options.no_shrink else shrink(program, still_fails)
    print(program.source, failure.details, sep="\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
