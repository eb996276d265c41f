"""The FPGA target: streaming HLS from NumPy, with cached bitstreams."""

from sdfgjit_fpga.projects import write_project

__all__ = ["write_project"]
