from benchmarks.suites.stencils import chain as chain
