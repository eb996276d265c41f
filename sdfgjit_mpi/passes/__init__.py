"""The passes that spread a serial SDFG over the ranks.

Indices stay global, since every rank addresses whole arrays. `layouts` says which arrays can be partitioned into blocks
of rows, and `splits` how a map can be shared. `planning` decides which maps are, and `distribution` rewrites the
program, with each rank's `pieces` of the work and the `messages` between them. `pipeline` puts the passes in order, and
`tuning` has their constants.
"""
