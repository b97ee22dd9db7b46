"""Export a model to ONNX, C or VNN-LIB, preserving the prediction for every certified row."""

import lazy_loader

# Each name in __init__.pyi is imported on first use,
# so that exporting a compressed table does not import scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
