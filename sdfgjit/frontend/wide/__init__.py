"""Arithmetic on integers of a few machine words, as expressions. The number of words follows from the bounds.

`core/integers.py` has the traced value, and `python/integer_arithmetic.py` decides where it is used.
"""
