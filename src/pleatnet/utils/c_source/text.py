"""Format users' text and stored numbers as C identifiers, comments and literals."""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import PleatnetError

# Keywords of C and C++, and macros and types in lower case that compilers and libraries define.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl complex concept const const_cast consteval
    constexpr constinit continue decltype default delete do double dynamic_cast else enum errno
    explicit export extern false far float for friend goto i386 if imaginary inline int int32_t
    int64_t interface linux long mips mutable namespace near new noexcept noreturn not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof small static static_assert static_cast stderr stdin stdout struct sun
    switch template this thread_local throw true try typedef typeid typename typeof uint64_t union
    unix unsigned using virtual void volatile wchar_t while xor xor_eq
"""
RESERVED = frozenset(_RESERVED.split())

# Patterns of symbols that affect a name's meaning, and their spellings. Longer ones come first.
_SYMBOL_WORDS = {
    "->|→": "to",
    "<=|=<|[≤≦⩽]": "at_most",
    ">=|=>|[≥≧⩾]": "at_least",
    "<>|!=|≠|¬|!(?=\\w)": "not",
    "<": "under",
    ">": "over",
    "-": "minus",
    "\\+": "plus",
    "±": "plus_minus",
    "[~≈]": "about",
    "(?<![\\w.])\\.(?=\\d)": "point",
}
# Dashes that are not minus signs, as in sea-green, 10-19 and "after - before".
_SEPARATOR_DASH = re.compile(
    r"(?:(?<=[^\W_])|(?<=[%)]))(?<!\d[eE])-(?=[^\s>),\]/;])|(?<=\S) +- +(?=\S)"
)


def join_ascii_words(text: str) -> str:
    """Return the ASCII letter and digit runs of `text`, without accents, joined by underscores."""
    decomposed = unicodedata.normalize("NFKD", text)
    letters = "".join(char for char in decomposed if not unicodedata.combining(char))
    return "_".join(re.findall(r"[A-Za-z0-9]+", letters))


def format_identifier(text: str) -> str:
    """Return `text` as the suffix of a C identifier: -1 is minus_1, and <=50K is at_most_50K.

    Text that leaves no ASCII letter or digit becomes its digest.
    """
    normalized = re.sub("[\u2010-\u2015−]", "-", unicodedata.normalize("NFKC", text))
    normalized = _SEPARATOR_DASH.sub(" ", normalized)
    for pattern, word in _SYMBOL_WORDS.items():
        normalized = re.sub(pattern, f" {word} ", normalized)
    return join_ascii_words(normalized) or compute_digest(text)


def format_identifier_stem(column_name: str) -> str:
    """Return a lower-case C identifier for `column_name` that starts with a letter."""
    stem = format_identifier(column_name).lower()
    return stem if stem[0].isalpha() else f"column_{stem}"


def derive_default_name(stem: str) -> str:
    """Return the default C identifier prefix for a file name without its suffix."""
    name = join_ascii_words(stem)
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def check_prefix(name: str) -> None:
    """Raise PleatnetError unless `name` can be the prefix of a header's identifiers."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise PleatnetError(
            f"{name!r} cannot begin a C identifier. Give a name of ASCII letters, digits and "
            f"underscores that starts with a letter, such as {derive_default_name(name)!r}."
        )


def add_include_guard(body: str) -> str:
    """Return `body` in a guard that hashes it, so that no other header has the same guard."""
    guard = f"PLEATNET_{compute_digest(body, 12).upper()}_H"
    return f"#ifndef {guard}\n#define {guard}\n\n{body}\n#endif\n"


def compute_digest(text: str, length: int = 8) -> str:
    """Return the first `length` hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(encode_utf8(text)).hexdigest()[:length]


@dataclass(frozen=True)
class Identifier:
    """An identifier that is resolved by `str`, once all identifiers of its scope exist.

    It is `preferred` if that is unique in `scope`. Colliding identifiers all get a suffix: a digest
    of `source_text`, which unlike an index stays the same when the model is fitted again.
    """

    preferred: str
    source_text: str
    scope: Counter[str]  # The number of requests for each preferred spelling.

    def __post_init__(self) -> None:
        self.scope[self.preferred] += 1

    def __str__(self) -> str:
        collides = self.scope[self.preferred] > 1
        return (
            f"{self.preferred}_{compute_digest(self.preferred + self.source_text)}"
            if collides
            else self.preferred
        )


def escape_comment(text: str) -> str:
    """Escape `text` so that it cannot end, nest or continue a block comment, or form a trigraph."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0>\\", visible)


def encode_utf8(text: str) -> bytes:
    """Return the UTF-8 bytes of `text`, with lone surrogates as backslash escapes."""
    return text.encode(errors="backslashreplace")


def format_string_literal(text: str) -> str:
    """Return a C literal of the UTF-8 bytes. Octal escapes, unlike hex, have a fixed length."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in encode_utf8(text)
    )
    return f'"{"".join(escaped)}"'


def format_integer_literal(value: int) -> str:
    """Return a signed C constant for `value` that is safe as an operand and as a macro's body."""
    if value in (-(2**31), -(2**63)):  # The negated literal would not have a type of that width.
        return f"({value + 1} - 1)"
    return f"({value})" if value < 0 else str(value)


def format_number_literals(values: NDArray) -> str:
    """Return indented lines of C literals that compile to exactly `values`, in row-major order."""
    if values.dtype.kind == "f":
        # Shorter decimals can lie so near a tie that excess precision rounds them wrongly.
        digits, suffix = (9, "f") if values.dtype == np.float32 else (17, "")
        literals = [f"{value:#.{digits}g}{suffix}" for value in values.ravel().tolist()]
        per_line = 4
    else:
        suffix = "u" if values.dtype.kind == "u" and values.itemsize > 1 else ""
        literals = [f"{value}{suffix}" for value in values.ravel().tolist()]
        per_line = max(16 // values.itemsize, 6)
    lines = (literals[start : start + per_line] for start in range(0, len(literals), per_line))
    return ",\n".join("    " + ", ".join(line) for line in lines)
