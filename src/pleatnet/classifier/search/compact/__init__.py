"""The search for fronts with small integer weights, sized by the bytes of their C header."""
