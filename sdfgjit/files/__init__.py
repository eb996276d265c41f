"""Saved SDFGs. docs/files.md describes the format."""
