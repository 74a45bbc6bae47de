"""Matrix algebra and sparse solvers on Dask, after Apache Hama's design."""

import lazy_loader

__version__ = "0.3.0.dev0"

# The public names are listed in __init__.pyi. Loading them on first use keeps start-up short.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
