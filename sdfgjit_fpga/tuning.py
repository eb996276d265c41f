"""Every constant of the FPGA's passes and estimates, with its unit. None has been checked against a synthesis tool.

What users may choose is in `sdfgjit_fpga.settings`.
"""

# Cycles that a floating-point addition may take. What a pipelined loop updates must rest for so many iterations.
ADDITION_LATENCY = 8
# Cycles until global memory answers.
MEMORY_LATENCY = 70
# Cycles until a pipeline gives its first result.
PIPELINE_DEPTH = 30

# Words in a FIFO that is just deep enough for two pipelines not to stall each other.
FIFO_DEPTH = 4
# Words in the FIFO at a memory port, so that two bursts of the longest kind can be under way.
BURST_FIFO_DEPTH = 32

# Iterations of a nest that take fewer cycles than it does to start a region.
MAX_UNSTREAMED_ITERATIONS = 16
# Nests in one region.
MAX_STAGES = 12
# Elements between two reads of an array, along each axis, up to which they are taps of one stencil.
MAX_STENCIL_REACH = 16

# Elements of an array of constant size that is kept in on-chip memory.
MAX_ON_CHIP_ELEMENTS = 1024
# Elements of one that is kept in registers.
MAX_REGISTER_ELEMENTS = 16
