"""Transformations of an SDFG, one a file. `pipeline` puts them in order."""
