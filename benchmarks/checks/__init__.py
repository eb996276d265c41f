"""Runs a kernel once at a small size on another target, validates it, and counts what it became.

Each target's module has `check(case)`, which returns a `common.Checked`.
"""
