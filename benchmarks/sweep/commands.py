"""The command line, from starting the process to its end."""
