"""From a prepared SDFG to one with kernels, device storage and copies."""
