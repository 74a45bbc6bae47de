"""Chunked arrays, what is known of their blocks, and the machine that runs them."""
