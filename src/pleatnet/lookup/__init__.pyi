from .compressed_table import CompressedTable as CompressedTable
from .compressor import compress as compress
from .readers import read_lookup_table as read_lookup_table
from .table import LookupTable as LookupTable
