"""Which releases of mpi4py compiled code can work with."""

import mpi4py

# Older ones lack large counts, and much of what makes datatypes and reads handles.
OLDEST_MAJOR = 4


def is_supported() -> bool:
    return int(mpi4py.__version__.partition(".")[0]) >= OLDEST_MAJOR
