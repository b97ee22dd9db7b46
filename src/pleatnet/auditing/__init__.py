"""Auditing a table: simple rules that leak the label, conflicts, and probable label errors."""

import lazy_loader

# Each name in __init__.pyi is imported on first use,
# so that describing conflicts does not import the audit's models.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
