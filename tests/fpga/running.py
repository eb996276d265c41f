"""Runs functions in the simulator, and looks at what the hardware did."""

from unittest import mock

import numpy as np

from sdfgjit_fpga.devices.simulator.device import latest_statistics
from sdfgjit_fpga.launches import Launch
from tests.agreement import agree


def floats(*shapes, extra=(), dtype=np.float64):
    return lambda rng: (*(rng.random(shape).astype(dtype) for shape in shapes), *extra)


def simulate(function, *makers, rtol=0.0, launches=1, **options):
    """Gives the text of `explain`. `launches` are those of each call, so the host has not stood in."""
    with mock.patch.object(Launch, "__call__", autospec=True, side_effect=Launch.__call__) as calls:
        compiled = agree(function, *makers, rtol=rtol, target="fpga", target_options=options)
    assert launches is None or calls.call_count == launches * len(makers)
    return str(compiled.explain(*makers[0](np.random.default_rng(0))))


def bytes_moved():
    """Loaded and stored by the latest launch, for each of its buffers."""
    return [(loads * size, stores * size) for loads, stores, size in latest_statistics().buffers]
