"""Storing an integer front, and the rows that it misclassifies, in the bytes of a C header."""

from pleatnet.classifier.packing.corrections import select_net_format
from pleatnet.classifier.packing.fields import Field, concatenate_fields
from pleatnet.classifier.packing.grid import choose_input_ranges, is_grid
from pleatnet.classifier.packing.logits import classify_points
from pleatnet.classifier.packing.packed_net import PackedNet
from pleatnet.classifier.packing.packer import compress_grid_slots, pack_front
