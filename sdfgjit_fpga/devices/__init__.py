"""Where designs run."""

from sdfgjit_fpga.design import Design, Loaded
from sdfgjit_fpga.devices.simulator.device import Simulation, the_toolchain
from sdfgjit_fpga.settings import Settings


def check(settings: Settings) -> None:
    the_toolchain()


def load(design: Design, settings: Settings, cache: bool) -> Loaded:
    return Simulation(design, cache)
