"""Lookup tables on a Cortex-M0 and an ATmega328P, beside other exact forms."""
