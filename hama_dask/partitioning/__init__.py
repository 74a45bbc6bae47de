"""Who owns which nonzero and vector entry, and what that costs."""
