"""Reading tables as people save them, and turning their columns into a net's inputs."""

import lazy_loader

# Each name in __init__.pyi is imported on first use,
# so that a fit on a matrix does not import pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
