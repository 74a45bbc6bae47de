"""The protocol that iterative methods see."""
