"""C99 header export, for floating-point classifiers, integer classifiers and plain networks."""

from pleatnet.exporters.c.header import count_header_bytes, render_header
from pleatnet.utils.c_source.text import derive_default_name
