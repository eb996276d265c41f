"""The long mode: checks random programs in child processes, and prints those that fail, shrunk."""

import argparse
import gc
import math
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sdfgjit

from . import language
from .border import checking as border_checking
from .border import programs as border_programs
from .checking import check, check_on_cuda, check_on_fpga
from .programs import generate
from .shrinking import shrink

# The programs of one child, which share its warm caches.
BATCH = 50


class Failure(NamedTuple):
    kind: str
    details: str = ""


class Pass(NamedTuple):
    """A program that has agreed, with its CPU time and perhaps a remark on how it ran."""

    seconds: float
    remark: str | None


def attempt(programs, folder, options):
    """The outcome of each program, up to the first failure. A crash or a hang is one too."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(sender, programs, folder, options))
    child.start()
    sender.close()
    outcomes = []
    try:
        while len(outcomes) < len(programs) and not any(isinstance(each, Failure) for each in outcomes):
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
        start, remark = time.process_time(), None
        try:
            if options.border:
                remark = border_checking.check(program, folder)
            elif options.cuda:
                check_on_cuda(program, seed, folder)
            elif options.fpga:
                check_on_fpga(program, seed, folder)
            else:
                check(program, seed, folder, options.scripts)
        except border_checking.Disagreement as error:
            sender.send(Failure(*error.args))
        except Exception as error:
            cause = error.__cause__ or error
            origin = traceback.extract_tb(cause.__traceback__)[-1]
            kind = f"{type(cause).__name__} in {Path(origin.filename).name}:{origin.name}"
            sender.send(Failure(kind, "".join(traceback.format_exception(error, limit=-3))))
        else:
            sender.send(Pass(time.process_time() - start, remark))


def _warm_up(matrix):
    return matrix @ matrix + 1


def _options(argv):
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, help="start no batch after this long (default: 1, without --count)")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program; the others follow it")
    parser.add_argument("--step", type=int, default=1, help="between seeds; those of the form 3k + 2 hold an idiom")
    parser.add_argument("--count", type=int, help="stop after this many programs")
    parser.add_argument("--longest", type=int, default=sys.maxsize, help="skip programs of more lines, for speed")
    parser.add_argument("--timeout", type=float, default=120, help="the seconds after which a program has hung")
    parser.add_argument("--language", action="store_true", help="draw on objects, containers and callbacks")
    parser.add_argument("--border", action="store_true", help="let Python change the state that compiled code uses")
    parser.add_argument("--topic", choices=border_programs.TOPICS, help="with --border, draw only on this topic")
    parser.add_argument("--scripts", action="store_true", help="first apply random transformations by name")
    parser.add_argument("--cuda", action="store_true", help="compile for a GPU, or for the emulator if that is on")
    parser.add_argument("--fpga", action="store_true", help="compile for an FPGA; set SDFGJIT_FPGA_MODE=sim")
    parser.add_argument("--no-shrink", action="store_true", help="print failing programs as they were generated")
    parser.add_argument("--show", action="store_true", help="print the program of --seed, and check nothing")
    options = parser.parse_args(argv)
    options.minutes = options.minutes or (math.inf if options.count else 1)
    options.count = options.count or sys.maxsize
    return options


def main(argv=None):
    options = _options(argv)
    at_border = partial(border_programs.generate, topic=options.topic)
    draw = at_border if options.border else language.generate if options.language else generate
    if options.show:
        print(draw(options.seed).source)
        return 0
    sdfgjit.jit(_warm_up, cache=False)(np.eye(64))  # Each child inherits the loaded compiler and runtime.
    deadline, waiting, passed, failed = time.monotonic() + 60 * options.minutes, [], [], {}
    drawn = ((seed, draw(seed)) for seed in count(options.seed, options.step))
    drawn = islice(((seed, program) for seed, program in drawn if len(program.lines) <= options.longest), options.count)
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline and (programs := [*waiting, *islice(drawn, BATCH - len(waiting))]):
            outcomes = attempt(programs, Path(folder), options)
            waiting = programs[len(outcomes) :]
            for (seed, program), outcome in zip(programs, outcomes, strict=False):
                if isinstance(outcome, Failure):
                    _examine(seed, program, outcome, Path(folder), options)
                    failed[seed] = outcome.kind
                else:
                    passed.append(outcome)
    _summarize(options.seed, passed, failed)
    return 1 if failed else 0


def _summarize(first_seed, passed, failed):
    print(f"{len(passed) + len(failed)} programs from seed {first_seed}; {len(failed)} failed", *failed)
    for kind in sorted(set(failed.values())):
        print(f"  {kind}:", *(seed for seed in failed if failed[seed] == kind))
    if passed:
        print(f"{len(passed)} passed, in {sum(each.seconds for each in passed) / len(passed):.2f} CPU seconds each")
    for remark, number in Counter(each.remark for each in passed if each.remark).most_common():
        print(f"  {number / len(passed):.1%} {remark}")


def _examine(seed, program, failure, folder, options):
    def still_fails(candidate):
        nonlocal failure
        (found,) = attempt([(seed, candidate)], folder, options)
        if is_same := isinstance(found, Failure) and found.kind == failure.kind:
            failure = found
        return is_same

    print(f"==== seed {seed}: {failure.kind}", flush=True)
    program = program if options.no_shrink else shrink(program, still_fails)
    print(program.source, failure.details, sep="\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
