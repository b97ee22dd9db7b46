"""Recognising text that decodes as Windows-1252 but was saved in another legacy code page."""

import re
from itertools import islice

import chardet

# What Excel writes for "CSV" in each region of Windows, and on older versions of macOS.
_CODE_PAGES = [f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949)]
_CODE_PAGES += ["gb18030", "big5hkscs", "mac-roman"]
_WORD = re.compile(rb"[A-Za-z\x80-\xff]{3,}")
_MAX_SAMPLED_WORDS = 10_000
# chardet's confidence in another code page must exceed that in Windows-1252 by both of these.
_MIN_CONFIDENCE_RATIO, _MIN_CONFIDENCE_GAP = 3, 0.02


def find_other_code_page(content: bytes) -> str | None:
    """Return a code page that fits `content` far better than Windows-1252 does, or None.

    Only the distinct words with non-ASCII bytes are scored: a table's numbers and repeated cells
    would otherwise dilute the evidence.
    """
    words = (match[0] for match in _WORD.finditer(content) if not match[0].isascii())
    sample = b" ".join(dict.fromkeys(islice(words, _MAX_SAMPLED_WORDS)))
    if not sample:
        return None
    default_text = sample.decode("cp1252")
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CODE_PAGES)
    default_confidence = max(
        (
            guess["confidence"]
            for guess in guesses
            if sample.decode(guess["encoding"] or "ascii", "replace") == default_text
        ),
        default=0.0,
    )
    threshold = max(
        _MIN_CONFIDENCE_RATIO * default_confidence, default_confidence + _MIN_CONFIDENCE_GAP
    )
    return guesses[0]["encoding"] if guesses[0]["confidence"] > threshold else None
