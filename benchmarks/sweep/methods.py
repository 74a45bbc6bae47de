"""Solvers, eigensolvers, graph algorithms and pictures."""
