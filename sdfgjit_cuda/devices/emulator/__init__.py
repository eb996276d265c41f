"""Runs CUDA source on the CPU, to test it where there is no GPU.

Threads take turns only at barriers and warp operations. A missing barrier therefore shows in one of the two orders,
but a missing atomic or fence does not, and a thread that spins until another one writes never ends.
"""
