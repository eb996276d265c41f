"""Gives Numba's code Numba's meaning. Only such code makes us load these modules, and Numba with them.

Numba infers the type of every expression (`inference`). The function is then translated into plain Python that spells
those types out (`statements`, `expressions`, `arithmetic`, `library`), with a few `operations` that mean the same when
run and when traced. A function that has no translation is compiled and run by Numba (`functions`).
"""
