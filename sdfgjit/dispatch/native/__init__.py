"""Dispatch in native code. A call that a gate does not recognize goes on to the next, and at last to Python."""
