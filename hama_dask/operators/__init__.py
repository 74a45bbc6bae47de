"""What iterative methods are written against. Nothing here knows Dask.

A method is a program that every peer runs on its own parts. All peers get the same scalars, so
they take the same branches. Each must make the same calls that communicate, in the same order.

``comm`` joins the peers, over ``links``. A ``vector`` is laid out by an index map. A ``linop``
maps one vector to another: a ``dist_matrix``, or operators that are ``composed``. A ``journal``
records the steps, and saves the state from which a run can go on.
"""
