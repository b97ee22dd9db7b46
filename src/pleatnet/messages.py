"""Messages that hold the parameters they name as data, so that each interface can spell them.

A message is written as a t-string. `PleatnetError` accepts one directly; for a warning, a log
record or a note, pass it to `Message`. Advice that names a parameter goes in an `Advice`, because
a command may run the same code without having an option for that parameter.

>>> advice = Advice(t"Pass {Parameter('max_width', None)}.", otherwise="Remove those rows.")
>>> message = Message(t"No net separates {1200:,} rows. {advice}")
>>> print(message)
No net separates 1,200 rows. Pass `max_width=None`.
>>> render_message(message, lambda parameter: "--max-width none")
'No net separates 1,200 rows. Pass --max-width none.'
>>> render_message(message, lambda parameter: None)
'No net separates 1,200 rows. Remove those rows.'

To embed a message or an exception in another message, interpolate it in a t-string. An f-string,
`+` or `join` returns a plain `str`, in which the parameters stay in Python syntax.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from string.templatelib import Interpolation, Template, convert
from typing import Self

type Text = str | Template
# Returns a parameter as an interface spells it, or None if the interface has no such option.
type ParameterFormatter = Callable[[Parameter], str | None]


@dataclass(frozen=True)
class Parameter:
    """A reference to the parameter `name`, with an optional `value` or `placeholder` for one."""

    name: str
    value: object = ...
    placeholder: str | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        if self.placeholder:
            return f"`{self.name}={self.placeholder}`"
        return f"`{self.name}`" if self.value is ... else f"`{self.name}={self.value!r}`"


class Advice:
    """Alternative `remedies`, of which an interface shows those whose parameters it has.

    They are joined by ", or ". If none is available, `otherwise` is shown.
    """

    def __init__(self, *remedies: Text, otherwise: Text = "") -> None:
        self.remedies = [Message(remedy) for remedy in remedies]
        self.otherwise = Message(otherwise)

    def render(self, format_parameter: ParameterFormatter) -> str:
        """Return the text of the remedies for which `format_parameter` spells every parameter."""
        available = [
            render_message(remedy, format_parameter)
            for remedy in self.remedies
            if all(format_parameter(part) for part in remedy.parts if isinstance(part, Parameter))
        ]
        return ", or ".join(available) or render_message(self.otherwise, format_parameter)


class Message(str):
    """The concatenation of `texts`: a string in Python syntax that also retains its `parts`."""

    parts: tuple[str | Parameter | Advice, ...]

    def __new__(cls, *texts: Text | Parameter | Advice) -> Self:
        parts = tuple(part for text in texts for part in _iterate_parts(text))
        message = super().__new__(cls, "".join(_render_part(part, str) for part in parts))
        message.parts = parts
        return message

    def __str__(self) -> Self:
        # `str(error)`, `str(warning)` and `LogRecord.getMessage` therefore retain the parts.
        return self


def render_message(message: str, format_parameter: ParameterFormatter) -> str:
    """Return `message` with its parameters spelled by `format_parameter`; other text is unchanged.

    A parameter outside any `Advice` that `format_parameter` cannot spell stays in Python syntax.
    """
    return "".join(_render_part(part, format_parameter) for part in _iterate_parts(message))


def _render_part(part: str | Parameter | Advice, format_parameter: ParameterFormatter) -> str:
    match part:
        case Parameter():
            return format_parameter(part) or str(part)
        case Advice():
            return part.render(format_parameter)
    return part


def _iterate_parts(item: object) -> Iterator[str | Parameter | Advice]:
    """Flatten `item`, formatting each interpolated value as an f-string would."""
    match item:
        case Parameter() | Advice():
            yield item
        case Message():
            yield from item.parts
        case str():
            yield item
        case Template():
            for element in item:
                yield from _iterate_parts(element)
        case Interpolation(Parameter() | Advice() | Message() | Template() as value):
            yield from _iterate_parts(value)
        case Interpolation(value, _, conversion, format_spec):
            yield from _iterate_parts(format(convert(value, conversion), format_spec))
