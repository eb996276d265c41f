"""Runs HLS source on the CPU: processes are fibers, and streams are bounded to their depth.

Reads and writes block, so the results, and whether a design deadlocks, do not depend on the order of turns. Only
streams synchronize: a process does not wait for another one's array or scalar. Cycles are not modelled.
"""
