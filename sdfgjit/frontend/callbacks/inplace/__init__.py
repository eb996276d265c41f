"""Gives callbacks in loops their shortcuts, by which compiled code works on Python's real objects itself."""
