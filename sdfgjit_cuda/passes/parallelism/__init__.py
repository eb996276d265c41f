"""Passes that find work for many threads in loops that are sequential on a CPU: scans, scatters and sweeps."""
