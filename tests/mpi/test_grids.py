import pytest

from tests.mpi.launching import launch, passes


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_blocks_are_those_of_serial_numpy(ranks):
    passes("grids", ranks)


def test_the_example():
    done = launch(2, "examples/mpi_grids.py")
    assert done.returncode == 0 and done.stdout.count("same as NumPy: True") == 1, done.stdout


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
