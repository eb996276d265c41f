"""mpiexec -n 3 python -m tests.mpi.jobs MODULE [CHECK ...]"""

import sys
import warnings
from importlib import import_module

from mpi4py import MPI

import sdfgjit

warnings.simplefilter("error", sdfgjit.FallbackWarning)
module, *wanted = sys.argv[1:]
checks = {name: each for name, each in vars(import_module(f"tests.mpi.jobs.{module}")).items() if name[:6] == "check_"}
assert checks
for name in wanted or checks:
    if MPI.COMM_WORLD.rank == 0:
        print(name, flush=True)
    checks[name]()
MPI.COMM_WORLD.Barrier()
if MPI.COMM_WORLD.rank == 0:
    print("all checks passed")
