"""The passes that turn a prepared SDFG into one with kernels, device storage and copies.

`pipeline` puts them in order, and `tuning` has their thresholds. They run in four phases, a package each:

1. `parallelism` finds work for many threads in loops that the core's passes leave sequential.
2. `placement` decides what the host runs and what the device does.
3. `schedules` gives each piece of the device's work its kernels.
4. `launches` makes the host's loops cheaper.

The other modules here are the analyses that several phases share.
"""
