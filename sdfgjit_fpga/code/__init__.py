"""Prints kernels as HLS C++, and lowers their launches for the host.

Bitstreams are cached by the printed text, so any change to it costs every user a new build.
"""
