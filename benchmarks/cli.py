"""The command line: picks a subcommand, and turns its errors and interruptions into an exit status."""

import argparse
import importlib
import signal
import sys

from benchmarks.harness.errors import UsageError

# Each module has `add_arguments(parser)`, and `run(options)`, which returns the exit status or None for success. Only
# the chosen one is imported, since some need optional packages.
SUBCOMMANDS = {
    "cpu": ("commands.cpu", "time kernels beside NumPy, Numba, DaCe and JAX"),
    "gpu": ("commands.gpu", "test the CUDA target on a GPU, and time kernels beside CuPy and JAX"),
    "compare": ("commands.compare", "time kernels beside another installation of sdfgjit"),
    "check": ("commands.check", "validate kernels at small sizes for CUDA, FPGA or MPI, without the hardware"),
    "mpi": ("commands.mpi", "time MPI programs on one and two ranks"),
    "latency": ("suites.latency", "time a call, a cold and a warm start, and a long compilation"),
    "functions": ("suites.functions", "time single NumPy calls"),
    "stencils": ("suites.stencils", "time stencil nodes beside slices"),
    "onnx": ("suites.onnx", "time ONNX models beside ONNX Runtime"),
}


def main(argv: list[str] | None = None) -> int:
    """Returns 1 if sdfgjit failed and 130 if interrupted. Exits with 2 if the request cannot be met."""
    arguments = sys.argv[1:] if argv is None else argv
    top = argparse.ArgumentParser(prog="python -m benchmarks", description="The benchmarks of sdfgjit.")
    subparsers = top.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")
    for name, (_, summary) in SUBCOMMANDS.items():
        subparsers.add_parser(name, help=summary, add_help=False)
    name = top.parse_args(arguments[:1]).subcommand

    module = importlib.import_module(f"benchmarks.{SUBCOMMANDS[name][0]}")
    parser = argparse.ArgumentParser(
        prog=f"{top.prog} {name}", description=module.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    module.add_arguments(parser)
    options = parser.parse_args(arguments[1:])

    # A plain kill acts like Ctrl-C, so that the child processes and the scratch folder go too.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return module.run(options) or 0
    except UsageError as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, handler)
