"""A module per command, each with a function `run_command`. Heavy imports are lazy, to keep `--help` fast."""
