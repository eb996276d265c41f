"""Passes that cut the cost of a host loop that launches kernels."""
