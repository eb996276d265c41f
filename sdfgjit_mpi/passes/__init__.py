"""Spreads a serial SDFG over the ranks."""
