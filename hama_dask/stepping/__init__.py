"""Users' own superstep programs: what runs inside ``hd.run``.

The ``loop`` calls the user's step with a ``peer`` and a ``matrix``. NumPy works on one core, so one
peer of the runner has a ``crew`` of threads, which each call the step on their ``shares`` of the
vectors. Those threads are what users call peers. They meet for each collective call, and one
then does the work for all of them, with the runner's team and links: a product, perhaps over a
``semiring``, the delivery of ``messages``, or finding their ``rows``.
"""
