"""The tracer: an abstract interpreter over a function's syntax tree, which builds an SDFG."""
