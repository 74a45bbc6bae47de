"""A cluster of four test hosts on this machine, with a network that delays and drops packets."""
