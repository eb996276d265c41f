"""The schedules that turn a nest of maps into kernels. `scheduling` is the pass, which chooses among them."""
