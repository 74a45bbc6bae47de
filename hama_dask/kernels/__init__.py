"""Loops over blocks in memory. The only code that touches block memory."""
