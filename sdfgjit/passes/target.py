"""A machine model together with the option `fastmath`."""

from dataclasses import dataclass

from sdfgjit.passes.machine import MachineModel


@dataclass(frozen=True)
class Target(MachineModel):
    fastmath: bool = False
