"""Compiled programs on disk, each under a digest of the traced SDFG. The trace is always fresh, so none is stale."""
