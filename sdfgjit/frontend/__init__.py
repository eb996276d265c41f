"""The tracer: an abstract interpreter over a function's syntax tree, which builds an SDFG.

Its parts are layers, each of which imports only those below it:

    snippets       traces code for an existing graph, such as a tasklet or an expansion
    tracer         traces one call, and tries again after each retrace hint
    numba          translates Numba's functions into plain Python
    interpreter    walks expressions, statements, loops and calls
    callbacks      has Python run what is not lowered, and leaves compiled code in mid-call
    python         lowers Python's operators, containers and built-in functions
    numpy          lowers NumPy's functions
    boundary       reads Python's values into a trace, and guards them
    core           traced values, types, the builder, joins and the registry
    wide           arithmetic on integers of several words, as expressions
    introspection  questions about real Python objects
    syntax         finds, rewrites and compiles syntax trees
"""
