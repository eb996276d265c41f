"""A sum of a few terms has NumPy's bits, which the kernel's interleaved partial results would not give."""

from tests.fpga.running import floats, simulate


def row_sums(a):
    return a.sum(1)


def test_the_host_takes_short_sums():
    simulate(row_sums, floats((12, 7)), launches=0)


def test_the_kernel_takes_long_ones():
    simulate(row_sums, floats((12, 70)), rtol=1e-14)
