"""The C header of a compressed table, and what it costs on a Cortex-M0."""
