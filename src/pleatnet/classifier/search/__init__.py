"""The search for scores that need small tails.

Nothing here is trusted: each score is submitted to a `ModelTracker`, which certifies its net.
"""

import lazy_loader

# Each name in __init__.pyi is imported on first use,
# so that `precompilation` can start its subprocess before numpy and SciPy are imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
