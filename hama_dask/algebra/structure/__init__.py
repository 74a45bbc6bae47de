"""Making, cutting and joining matrices by where their entries are."""
