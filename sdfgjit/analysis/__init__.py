"""Questions about an SDFG: accesses, uses, aliases, dependences, slices, propagation, costs and validity."""
