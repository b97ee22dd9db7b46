from .c import count_header_bytes as count_header_bytes
from .formats import Exported as Exported
from .formats import export as export
from .vnnlib import write_vnnlib as write_vnnlib
