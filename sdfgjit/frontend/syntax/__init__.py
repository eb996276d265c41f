"""Finds, rewrites and compiles the syntax trees of functions."""
