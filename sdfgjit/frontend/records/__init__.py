"""The lowerings of operations on record arrays, their rows and their fields; see `core/record_arrays.py`.

fields   a field as an array or a number, and the stores to it
access   subscripts, attributes, and the functions of whole record arrays
packed   operators and functions on a packed field, which work on a copy of it
"""

from sdfgjit.frontend.records import access, packed  # noqa: F401
