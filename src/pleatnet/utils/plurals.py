"""Pluralisation for reports. This module imports nothing."""


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by the singular or plural of `noun`: "1 row", "1,200 rows"."""
    if number == 1:
        return f"{number:,} {noun}"
    suffix = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{suffix}"
