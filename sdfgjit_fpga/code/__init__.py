"""Prints kernels as HLS C++, and lowers their launches for the host."""
