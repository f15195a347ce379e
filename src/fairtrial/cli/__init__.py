"""The `fairtrial` command: one module per subcommand."""
