"""Reading and printing numbers and names."""
