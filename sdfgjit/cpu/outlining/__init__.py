"""Cuts a program into *parts*, each an LLVM module of its own. `cpu.tiers` compiles them when they are needed.

The *root* reads the arguments and runs the body. A *kernel* is a loop nest that only computes, in a canonical form, so
that equal ones compile once. A *region* is any other loop. What is left around the kernels is *glue*.

translator                the walk over the glue, and the program's list of parts
kernels, regions          the call of each kind of part, and its module
placement                 which nodes become parts
recipes                   the canonical form of a kernel
counting, liveness        how unoptimized code counts its work; which values cross a part's border
"""
