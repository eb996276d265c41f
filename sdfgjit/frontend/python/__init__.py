"""Lowerings of Python's operators, containers and built-in functions."""
