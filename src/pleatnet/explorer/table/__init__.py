"""The page of a `CompressedTable`."""

from pleatnet.explorer.table.table_page import explore_table
