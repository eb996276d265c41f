"""The benchmarks of sdfgjit, as one command: `python -m benchmarks SUBCOMMAND`.

Each folder uses only those below it:

- commands/  the subcommands that start jobs, and their options
- checks/    what a small run on an emulated or simulated target validates and counts
- suites/    what is measured: the kernels, and the small measurements that are a subcommand each
- report/    summaries, tables and the plot
- harness/   frameworks, devices, isolated jobs, timing and validation
"""
