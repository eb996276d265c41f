"""The subcommands that start jobs. `cli.SUBCOMMANDS` says what a subcommand's module defines."""
