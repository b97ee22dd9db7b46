"""The qualified names in patched models that version 0.3.0 pickled. Only pickle imports them."""
