"""NumPy functions that are written as NumPy code, and traced like the user's."""
