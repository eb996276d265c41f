"""Questions about an SDFG: accesses, aliases, dependences, propagation, cost and validity."""
