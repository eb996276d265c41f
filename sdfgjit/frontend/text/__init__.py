"""The lowerings of operations on strings and bytes that are known only at run time; see `core/texts.py`.

sequences   length, indexing, comparison and searching
characters  `ord`, `chr`, and the classes of characters
keys        a text among the keys of a dict, or the members of a tuple, that the trace knows
"""

from sdfgjit.frontend.text import characters, keys, sequences  # noqa: F401
