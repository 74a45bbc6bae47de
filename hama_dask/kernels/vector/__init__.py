"""The sweeps of iterative methods over their vectors."""
