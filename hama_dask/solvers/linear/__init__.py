"""Methods for linear systems and least squares, and the choice among them."""
