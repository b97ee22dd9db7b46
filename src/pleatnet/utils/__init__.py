"""General utilities, independent of nets. Import each module by name: some load numba."""
