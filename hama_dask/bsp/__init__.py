"""A partitioned matrix, and the two ways to run work on it.

``setup`` builds each ``part``, and gives an ``operator``: the client's handle on them all. A
``vector_mover`` takes vectors to and from the parts, unless they stay ``in_parts``. Both add their
tasks to a ``staged_graph``.

The graph runner is ``product``: one product as lazy tasks.

The resident runner is ``resident``: a whole method as one program. Each process has a ``host``,
whose threads are each a ``peer``. A run may take a ``composition`` of several matrices, and leave
what it built on a ``shelf``. ``cluster`` adds what workers need, and ``checkpoint`` saves a run in
a file.
"""
