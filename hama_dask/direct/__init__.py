"""The sparse direct solver, in one process: order, analyse, factor and solve."""
