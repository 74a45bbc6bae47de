"""``checkpoint=URL``: a run's state in a file."""
