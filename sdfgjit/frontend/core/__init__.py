"""Traced values and their types, the registry of functions, and the builder that lowerings emit an SDFG with."""
