"""Compiles the parts of a program when they are needed: quickly at first where that is safe, and well once it pays.

table          the records through which a loaded program calls its parts, and when each moves up
schedule       which parts to compile ahead of their first call
codes          the object code of equal parts, shared in memory and on disk
workers        the threads that run LLVM
environment    what the compiler lends to all this
"""
