"""What sdfgjit needs to know of this plug-in before it loads it. Every program imports this module."""

# The two protocols by which CuPy, PyTorch and JAX hand over an array on a GPU.
ARRAY_ATTRIBUTES = ("__cuda_array_interface__", "__dlpack_device__")
