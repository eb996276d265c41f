"""The former home of `sdfgjit_mpi.sharing`, until the passes import that."""

from sdfgjit_mpi.sharing import with_kept_arrays_whole as with_kept_arrays_whole
