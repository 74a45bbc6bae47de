"""Zarr: our own store, and those that other tools wrote."""
