"""The former place of `sdfgjit.cpu.writer`."""

from sdfgjit.cpu.writer import FunctionWriter, ModuleWriter

__all__ = ["FunctionWriter", "ModuleWriter"]
