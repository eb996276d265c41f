"""The public faces: the decorator, what it returns, and the SDFG as users get it."""
