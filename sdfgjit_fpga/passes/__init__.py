"""The passes that turn a prepared SDFG into kernels of streaming hardware.

`pipeline` puts them in order. `kernels` decides what the FPGA runs, and takes each
kernel through three passes of its own: `dataflow.streaming`, `failures` and `pipelining`.

Their constants are in `sdfgjit_fpga.tuning`.

Bitstreams are cached by the source that is printed from the result. That source has the names that these passes make,
so a change in a hint, or in the order in which names are made, costs every user a new build.
"""
