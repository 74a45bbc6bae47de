"""Least squares by iteration, whatever the units of the columns and rows.

``minimise`` has the rules. They choose a scaling of the ``columns`` and weights for the ``rows``,
and run ``lsqr`` on a ``group`` of right-hand sides, each of which is a ``problem``. Scaling changes
which minimiser is the shortest, and the ``null_space`` puts that right.
"""
