"""Lowerings of NumPy's reductions and scans."""
