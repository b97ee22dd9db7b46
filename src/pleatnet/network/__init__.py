"""ReLU networks: their layers, their evaluation, and importers for models of other libraries."""

from pleatnet.network.bump import Branch, Bump, Side, compute_output_signs
from pleatnet.network.imported import Imported, import_dense_layers, import_model, is_importable
from pleatnet.network.importers.rows import (
    generate_input_names,
    get_column_names,
    match_column_keys,
)
from pleatnet.network.network import Network
