"""`PleatClassifier`, the scikit-learn estimator, and the pipeline that fits it."""

import lazy_loader

# Each name in __init__.pyi is imported on first use,
# so that importing a subpackage does not import scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
