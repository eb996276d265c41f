"""Passes that give short floating-point sums NumPy's order."""
