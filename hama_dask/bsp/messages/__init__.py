"""What the peers of a resident run send each other, and the links that carry it."""
