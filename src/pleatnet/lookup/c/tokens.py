"""Splitting C source into comments and tokens, so that two sources can be compared."""

import re
from typing import NamedTuple

END_OF_DIRECTIVE = "\n"

_LINE_SPLICE = re.compile(r"\\[ \t\f\v]*\n")
_TOKEN = re.compile(
    r"""
      (?P<comment> /\*.*?\*/ | //[^\n]* )
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | (?<=\bdefine\b) (?P<macro> [ \t]+\w+\( )  # A space before "(" would change the macro's kind.
    | (?P<integers> (?:\d++,[ ]*+)++ )  # A line of an array, which is split in one step.
    | \.?\d(?:[eEpP][+-]|[\w.])* | \w+
    | <<= | >>= | \.\.\. | -> | \+\+ | -- | << | >> | && | \|\| | \#\# | [-+*/%&|^<>=!]=
    | \n | \S
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class TokenizedSource(NamedTuple):
    """C source without its white space. `END_OF_DIRECTIVE` ends each preprocessor directive."""

    tokens: list[str]
    comments: list[str]


def tokenize_source(source: str) -> TokenizedSource:
    """Split `source` as a C99 compiler does, before it expands macros."""
    spliced = _LINE_SPLICE.sub("", source)
    # Some compiler modes read this trigraph as a backslash, so it counts even inside a comment.
    tokens, comments = re.findall(r"\?\?/", source), list[str]()
    is_line_start, is_directive = True, False
    for match in _TOKEN.finditer(spliced + "\n"):
        token = match[0]
        if match["comment"]:
            comments.append(token)
        elif token == "\n":
            if is_directive:
                tokens.append(END_OF_DIRECTIVE)
            is_line_start, is_directive = True, False
        else:
            is_list = match["integers"]
            tokens += token.replace(",", " , ").split() if is_list else [token.lstrip(" \t")]
            is_directive |= is_line_start and token == "#"
            is_line_start = False
    return TokenizedSource(tokens, comments)
