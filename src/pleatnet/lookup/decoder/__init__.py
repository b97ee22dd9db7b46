"""Running a compressed table's bytes as its header does, following docs/lookup-format.md.

Every claim about a compressed table rests on this package, so it shares no code with the encoder
or the search. A program that is invalid, or whose result in C would be undefined, raises
`InvalidProgramError`.
"""

from pleatnet.lookup.decoder.evaluation import count_events, decode_answers
from pleatnet.lookup.decoder.nets import select_logits
from pleatnet.lookup.decoder.reader import InvalidProgramError
from pleatnet.lookup.decoder.survey import Survey, compute_max_instructions, survey_program

__all__ = [
    "InvalidProgramError",
    "Survey",
    "compute_max_instructions",
    "count_events",
    "decode_answers",
    "select_logits",
    "survey_program",
]
