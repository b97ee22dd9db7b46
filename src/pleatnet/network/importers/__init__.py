"""Reading and running other libraries' models, patched or not.

None of those libraries is imported until a model needs it.
"""

from pleatnet.network.importers.host import Host
from pleatnet.network.importers.onnx import OnnxHost
from pleatnet.network.importers.sklearn import SklearnHost
from pleatnet.network.importers.torch import TorchHost, build_torch_sequential
