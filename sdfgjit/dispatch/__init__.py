"""From a call to running code: specializations, the compiler's sequence, the cache, and Numba's calls."""
