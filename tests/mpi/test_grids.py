import pytest

from tests.mpi.launching import launch, passes

# Compiled code is the same for any number of ranks, and each rank would trace it again.
UNCOMPILED = (
    "check_grids_and_sub_grids",
    "check_scatter_and_gather",
    "check_strided_arrays",
    "check_gather_reduces_over_unused_dimensions",
    "check_redistribution",
    "check_other_communicators_and_freeing",
    "check_bad_input_raises_on_every_rank",
)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_blocks_are_those_of_serial_numpy(ranks):
    passes("grids", ranks, *(UNCOMPILED if ranks in (2, 3) else ()))


def test_the_package_loads_its_names_at_first_use_even_in_a_trace(tmp_path):
    script = """
import sys, sdfgjit, sdfgjit_mpi
assert "sdfgjit_mpi.grids" not in sys.modules

def size():
    return sdfgjit_mpi.process_grid((0,)).shape[0]

assert sdfgjit.jit(size).explain().callbacks == ()
"""
    (path := tmp_path / "lazy.py").write_text(script)
    done = launch(1, path)
    assert done.returncode == 0, done.stdout
