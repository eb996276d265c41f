"""Traced values, and the state in which a trace builds its SDFG."""
