"""Least squares by iteration, whatever the units of the columns and rows.

``minimise`` directs the work. It runs ``lsqr`` with the columns scaled, and looks for
``dependence`` among them, since scaling changes which minimiser is the shortest. Each
right-hand side is a ``problem``, and several run ``together``.
"""
