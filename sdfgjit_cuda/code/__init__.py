"""Translates a scheduled SDFG: its kernels to CUDA C++, and the rest to a program for the CPU back end."""
