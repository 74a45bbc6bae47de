"""The loops of graph algorithms."""
