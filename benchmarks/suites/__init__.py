"""What is measured: two suites of kernels, and the measurements that are a subcommand each."""
