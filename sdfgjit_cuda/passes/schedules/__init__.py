"""The schedules that turn a nest of maps into kernels."""
