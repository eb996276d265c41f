"""The sizes for one rank."""

# Rows, columns and steps. The stencil's two arrays take 1.5 MiB, which stays in a server's cache.
STENCIL = 384, 256, 200
SOLVER = 256, 256, 200
PRODUCT = 1024
REDUCTIONS = 20_000
