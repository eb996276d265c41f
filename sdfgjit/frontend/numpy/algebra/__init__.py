"""Lowerings of NumPy's products and factorizations."""
