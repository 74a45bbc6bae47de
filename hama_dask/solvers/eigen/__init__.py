"""Methods for eigenvalues and singular values."""
