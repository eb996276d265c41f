"""The C++ printer that the CUDA and FPGA targets share, and the headers that give C++ NumPy's scalar semantics.

`expressions` prints one operation, `values` a whole expression, and `statements` a body. The headers are pasted into
generated source, and FPGA bitstreams are cached by that source: any edit to a header, even to a comment, rebuilds them.
A new operation therefore gets a header of its own, which only the designs that use it include.
"""
