"""The FPGA target: streaming HLS from NumPy, with cached bitstreams."""
