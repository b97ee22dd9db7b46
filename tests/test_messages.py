import copy
import pickle

import pytest

from pleatnet.errors import PleatnetError, PrecisionError, RadiusError, TableError
from pleatnet.messages import Advice, Message, Parameter, render_message

ADVICE = Advice(t"set {Parameter('a')}", t"set {Parameter('b', 2)}", otherwise="edit the file")


def render_with(message, *available_names):
    return render_message(message, lambda p: f"--{p.name}" if p.name in available_names else None)


@pytest.mark.parametrize(
    ("available_names", "expected"),
    [("ab", "set --a, or set --b"), ("b", "set --b"), ("", "edit the file")],
)
def test_advice_shows_the_available_remedies(available_names, expected):
    assert Message(ADVICE) == "set `a`, or set `b=2`"
    assert render_with(Message(ADVICE), *available_names) == expected


def test_other_values_are_formatted_as_in_an_f_string():
    name, count = "it's {x}", 12345.678
    assert Message(t"{name!r} {name:>12} {count:,.1f}") == f"{name!r} {name:>12} {count:,.1f}"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
@pytest.mark.parametrize(
    "error",
    [
        TableError(t"{ADVICE}."),
        PrecisionError([1, 2], t"{ADVICE}."),
        RadiusError(t"{ADVICE}.", 0.5),
    ],
)
def test_parameters_survive_copying_and_wrapping(error, duplicate):
    restored = duplicate(error)
    assert (type(restored), str(restored), vars(restored)) == (type(error), str(error), vars(error))
    wrapped = duplicate(PleatnetError(t"Cannot read 'a.csv'. {restored}"))
    assert str(wrapped) == f"Cannot read 'a.csv'. {error}"
    assert render_with(str(wrapped), "b").endswith(" set --b.")
