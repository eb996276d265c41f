"""Where designs run: in the simulator, or as cached bitstreams through XRT."""

from sdfgjit_fpga.design import Design, Loaded
from sdfgjit_fpga.devices.board import Programmed
from sdfgjit_fpga.devices.building import bitstream
from sdfgjit_fpga.devices.modes import availability, checked_mode
from sdfgjit_fpga.devices.project import project_files
from sdfgjit_fpga.devices.simulator.device import Simulation
from sdfgjit_fpga.settings import Settings

__all__ = ["availability", "checked_mode", "load", "project_files"]


def load(design: Design, settings: Settings, cache: bool) -> Loaded:
    """Return a design that is ready to run.

    `cache` is for the simulator. A bitstream takes too long to build to be thrown away.
    """
    mode = checked_mode(settings)
    # Vitis cannot link nothing.
    if mode == "sim" or not design.kernels:
        return Simulation(design, cache)
    return Programmed(design, bitstream(design, settings, mode), mode)
