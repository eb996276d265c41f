"""Prints a scheduled SDFG's kernels as CUDA C++, and lowers the rest to a program for the CPU back end."""
