"""Dataflow regions: processes that run side by side, and pass words of several elements through streams.

A nest is a *stage*, and the view of an array that one of its accesses walks is a *box*. A region streams each box once,
from memory or from an earlier stage, and forks it to a *window* for each stencil. `streaming` is the pass.
"""
