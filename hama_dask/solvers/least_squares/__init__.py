"""Least squares by iteration, whatever the units of the columns and rows.

``minimise`` has the rules. They choose a scaling of the ``columns`` and weights for the ``rows``,
and run ``lsqr`` on a ``group`` of right-hand sides, each of which is a ``problem``. Scaling changes
which minimiser is the shortest, so the ``null_space`` is searched for, and x may be moved along a
``null_basis``.
"""
