"""Turns an SDFG into kernels of streaming hardware."""
