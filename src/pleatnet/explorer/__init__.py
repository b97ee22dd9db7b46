"""The explorer: a page that shows what each layer of a net does to the rows."""

import lazy_loader

# Each name in __init__.pyi is imported on first use,
# so that a report that uses `views` does not import the page's libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
