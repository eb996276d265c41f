"""What the devices raise, besides DeviceUnavailable and Deadlock."""


class KernelError(RuntimeError):
    """A kernel could not be launched, or went wrong."""


class BuildError(RuntimeError):
    """Vitis has failed."""


class CacheError(RuntimeError):
    """A bitstream or an archive is missing or damaged."""
