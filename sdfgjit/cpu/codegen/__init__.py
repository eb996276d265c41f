"""Translates an optimized SDFG into LLVM IR."""
