"""For a long run: FUZZ_SEEDS=1000:1500 mpiexec -n 3 python -m tests.mpi.jobs random_programs"""

import os
import tempfile
from pathlib import Path

from tests.fuzz import checking, language, programs

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:6").split(":")))


def compared(generate):
    with tempfile.TemporaryDirectory() as folder:
        for seed in SEEDS:
            program = generate(seed)
            try:
                yield checking.check_on_ranks(program, seed, Path(folder))
            except Exception as error:
                error.add_note(f"seed {seed}:\n{program.source}")
                raise


def check_array_programs():
    assert sum(compared(programs.generate)) >= len(SEEDS)


def check_programs_with_objects_and_callbacks():
    assert sum(compared(language.generate)) >= len(SEEDS)
