"""Saved SDFGs. docs/extending/files.md describes the format."""
