"""Algebraic multigrid by aggregation (Notay, 2010), which the peers build together.

``hierarchy`` is the set-up loop. On each level a ``grouping`` puts each part's unknowns into
``aggregates``, or whole ``nodes`` where ``node_layout`` finds several unknowns at a point. That
gives a ``prolongation``, and from it the next level's matrix. Each level has a ``smoother``, and
``cycle`` applies them all. Small or thin parts are joined by ``merging``. A finest level that does
not fit in memory is ``streamed``.
"""
