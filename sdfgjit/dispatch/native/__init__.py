"""Dispatch in native code. A call that a stub does not recognize goes on to the next stub, and at last to Python."""
