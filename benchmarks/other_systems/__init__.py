"""Thirty linear systems from many fields, as other Python tools assemble them."""
