"""Passes that reorder, split and unroll the iterations of a nest."""
