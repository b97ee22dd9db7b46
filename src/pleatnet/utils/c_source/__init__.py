"""What every generated C header needs: identifiers, escaped text, and constants in flash."""
