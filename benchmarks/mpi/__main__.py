import sys

from benchmarks.mpi.cli import main

sys.exit(main())
