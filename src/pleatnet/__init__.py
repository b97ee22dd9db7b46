"""Small ReLU networks that provably classify every row of a table."""

import lazy_loader

__version__ = "0.4.0"

# The names in __init__.pyi, so that `pleatnet --help` does not wait for scikit-learn and numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
