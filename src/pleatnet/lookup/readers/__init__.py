"""Reading lookup tables literally, from arrays, frames, spreadsheets and controllers' files."""

from pleatnet.lookup.readers.dispatch import read_lookup_table, to_lookup_table
