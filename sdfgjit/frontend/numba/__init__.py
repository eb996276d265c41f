"""The front end that gives Numba's code Numba's meaning. Only such code loads it.

Numba infers the type of every expression (`inference`). The function is then translated into plain Python that spells
those types out (`statements`, `expressions`, `library`, `writer`), with a few `operations` that mean the same when
run and when traced. A function that has no translation is compiled and run by Numba (`functions`).
Translations are kept on disk (`saved`), and a function that finds its own there never imports Numba (`meaning`).
"""
