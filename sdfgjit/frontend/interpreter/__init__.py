"""The abstract interpreter, which walks a function's syntax tree."""
