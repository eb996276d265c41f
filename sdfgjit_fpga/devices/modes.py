"""Chooses between simulation, AMD's hardware emulation and a board, and says what is missing for them."""

import os

from sdfgjit.errors import DeviceUnavailable
from sdfgjit_fpga.devices import vitis, xrt
from sdfgjit_fpga.devices.simulator.device import the_toolchain
from sdfgjit_fpga.settings import Settings

HOW_TO_SIMULATE = "set SDFGJIT_FPGA_MODE=sim to simulate the design on the CPU"
NO_VITIS = "v++ (Vitis) is not on the PATH"
_NO_PLATFORM = "no platform is chosen (the option `platform`, or SDFGJIT_FPGA_PLATFORM)"


def checked_mode(settings: Settings) -> str:
    """Return the mode: "sim", "hw_emu" or "hw". Raises DeviceUnavailable if what it needs is missing.

    A board needs no Vitis, as the bitstream may be cached. A mode that is set needs no XRT, in order to build.
    """
    chosen = os.environ.get("SDFGJIT_FPGA_MODE")
    if chosen == "sim":
        the_toolchain()
        return chosen
    if chosen and chosen not in ("hw_emu", "hw"):
        raise DeviceUnavailable(f"SDFGJIT_FPGA_MODE must be sim, hw_emu or hw, not {chosen!r}")
    can_build, can_run = vitis.is_installed(), xrt.installation()
    if settings.platform and (can_run or (chosen and can_build)):
        return chosen or "hw"
    needs = {NO_VITIS: can_build, xrt.MISSING: can_run, _NO_PLATFORM: settings.platform}
    missing = "; ".join(text for text, is_there in needs.items() if not is_there)
    raise DeviceUnavailable(f"the FPGA target cannot run: {missing}\nRemedy: provide that, or {HOW_TO_SIMULATE}")


def availability() -> str:
    """Return the mode and the tools that it would use. Raises DeviceUnavailable."""
    settings = Settings()
    mode = checked_mode(settings)
    if mode == "sim":
        return "simulated on the CPU"
    runtime = f"in {found.root}" if (found := xrt.installation()) else "missing"
    return f"{mode} on {settings.platform}; Vitis {vitis.version() or 'missing'}, XRT {runtime}"
