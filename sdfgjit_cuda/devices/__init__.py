"""What runs kernels: a GPU through CuPy, or the emulator."""
