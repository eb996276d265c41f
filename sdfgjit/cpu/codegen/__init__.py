"""The translation of an optimized SDFG into LLVM IR. Each layer uses only those below it.

module                    the whole program
statements, streams       the `Translator`, which walks a body
buffers, callbacks, extern, nested, tasks, overlap, stack, interrupts, profiling
                          one kind of node or service each, written into a `Function`
loop_hints, vector_loops, zeros
                          the few decisions that concern LLVM alone
function, values          the state of the module and of a function; expressions
"""
