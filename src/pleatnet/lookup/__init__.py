"""Compressing a lookup table into a C header, with every entry proven."""

import lazy_loader

# Each name in __init__.pyi is imported on first use,
# so that loading a saved table does not import the search.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
