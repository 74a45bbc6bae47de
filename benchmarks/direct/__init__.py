"""The direct solver beside CHOLMOD, MUMPS, SuperLU and METIS."""
