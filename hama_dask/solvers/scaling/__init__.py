"""Measuring a matrix's rows and columns, and scaling it for iterative methods.

Every scaling here starts from the measures in ``lengths``. They differ in what they must keep:

- ``safe_range`` multiplies all of A by one power of two, so that nothing overflows. It keeps all.
- ``balancing`` makes D⁻¹AD, which keeps the eigenvalues, for ``eigs``.
- ``symmetrising`` weights the rows, which keeps the solution of Ax = b, so that CG applies.

Three more belong to one method each. LSQR scales columns, which keeps the least residual
(``least_squares.columns``). Factors scale rows and columns apart, to choose pivots by
(``direct.equilibration``). Multigrid makes its smoothest vector constant (``multigrid.smoothest``).
"""
