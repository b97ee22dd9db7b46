from datetime import UTC, datetime, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pleatnet.errors import TableError
from pleatnet.tables import parse_column
from pleatnet.tables.cells import MISSING_TEXT, find_categories, normalize_cell

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", ".5", "7.", " 007 "], [1000, 2, 0.5, 7, 7]),
        (["1", "", "NA", "n/a", "?", "-", "#DIV/0!", "None"], [1, *[NAN] * 7]),
        (["1,5", "-0,25", "3"], [1.5, -0.25, 3]),
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "1.200", "7"], [1234.5, 1200, 7]),
        (["1.234.567", "1.200"], [1234567, 1200]),
        (["1\xa0234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["−3.5", "(2.5)", "4.5-", "１２．５"], [-3.5, -2.5, -4.5, 12.5]),
        (["$1,200.50", "-$3", "$-4", "5", "($6)"], [1200.5, -3, -4, 5, -6]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12%", "7.5%"], [12, 7.5]),
        (["1 day", "30 days"], [1, 30]),
        (["1.234", "2.345"], [1.234, 2.345]),
    ],
)
def test_number_notations_are_parsed(make_column, cells, values):
    parsed = parse_column(make_column(cells))
    assert parsed.kind == "number"
    np.testing.assert_array_equal(parsed.values, values)


@given(
    st.lists(st.tuples(st.integers(0, 10**22), st.integers(0, 10**25 - 1)), min_size=1, max_size=5)
)
@example([(2**53, 0)])
def test_every_spelling_is_correctly_rounded(pairs):
    expected = [float(integer + Fraction(fraction, 10**25)) for integer, fraction in pairs]
    english = [f"{integer:,}.{fraction:025}" for integer, fraction in pairs]
    german = [text.translate(str.maketrans(",.", ".,")) for text in english]
    for cells in (english, german, [text.replace(",", "") for text in english]):
        parsed = parse_column(pd.Series(cells))
        # From 2**53 up, values may be relative to an origin; below, they never are.
        assert parsed.origin == 0 or max(expected) >= 2**53
        assert parsed.values.tolist() == [value - parsed.origin for value in expected]


@pytest.mark.parametrize(
    ("cells", "point", "comma"), [(["7", "1,234"], 1234, 1.234), (["7", "1.200"], 1.2, 1200)]
)
def test_ambiguous_decimal_mark_requires_the_decimal_option(make_column, cells, point, comma):
    with pytest.raises(TableError, match=f"Line 3, column 'x': '{cells[1]}'.*decimal='point'"):
        parse_column(make_column(cells))
    assert parse_column(make_column(cells, decimal="point")).values[1] == point
    assert parse_column(make_column(cells, decimal="comma")).values[1] == comma


def test_other_columns_resolve_an_ambiguous_notation(read_content):
    german = read_content("n;x;a;b\n1.234;2,5;01/02/2024;31/01/2024\n").frame
    assert parse_column(german["n"]).values[0] == 1234
    assert parse_column(german["a"]).values[0] == to_utc_seconds(2024, 2, 1)
    english = read_content("n;x;a;b\n1,234;2.5;01/02/2024;01/31/2024\n").frame
    assert parse_column(english["n"]).values[0] == 1234
    assert parse_column(english["a"]).values[0] == to_utc_seconds(2024, 1, 2)


@pytest.mark.parametrize("column_index", [1, 700, 1499])
def test_any_column_of_a_wide_table_resolves_the_decimal_mark(read_content, column_index):
    row = ["1.234", *["7"] * 1499]
    row[column_index] = "2,5"
    frame = read_content(";".join(row), separator=";", header=0).frame
    assert parse_column(frame["column 1"]).values[0] == 1234


def to_utc_seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "date_format",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"],
        *["%d %b %Y", "%B %d, %Y", "%a, %d %b %Y", "%d%b%Y", "%Y-%m-%d %H:%M:%S"],
        *["%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M", "%b %d, %Y, %I:%M%p"],
    ],
)
def test_dates_agree_with_strptime(make_column, date_format):
    timestamps = [(2024, 1, 31, 0, 5, 9), (1999, 2, 1, 12, 30), (1970, 12, 3, 23), (2001, 3, 4, 9)]
    cells = [datetime(*timestamp).strftime(date_format) for timestamp in timestamps]
    expected = [
        datetime.strptime(cell, date_format).replace(tzinfo=UTC).timestamp() for cell in cells
    ]
    parsed = parse_column(make_column([*cells, "NA"]))
    assert parsed.kind == "date"
    np.testing.assert_array_equal(parsed.values, [*expected, NAN])


def test_time_zones_partial_dates_and_distant_dates_are_parsed(make_column):
    cells = ["2024-06-01T02:00:00.5+02:00", "1/31/2024 3:04 pm", "9999-12-31", "2024-03", "9:30"]
    assert parse_column(make_column(cells)).values.tolist() == [
        *[
            to_utc_seconds(2024, 6, 1) + 0.5,
            to_utc_seconds(2024, 1, 31, 15, 4),
            to_utc_seconds(9999, 12, 31),
            to_utc_seconds(2024, 3, 1),
        ],
        9.5 * 3600,
    ]


def test_ambiguous_date_requires_the_day_first_option(make_column):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(TableError, match=r"Line 3, column 'x': '01/02/2024'.*day_first=True"):
        parse_column(make_column(cells))
    assert parse_column(make_column(cells, day_first=True)).values[1] == to_utc_seconds(2024, 2, 1)
    assert parse_column(make_column(cells, day_first=False)).values[1] == to_utc_seconds(2024, 1, 2)


@pytest.mark.parametrize(
    ("valid_cells", "invalid_cell"),
    [
        (["1.5", "2.5", "3.5"], "about 4"),
        (["1.5", "2.5", "3.5"], "inf"),
        (["1.5", "2.5", "3.5"], "1e999"),
        (["1.5", "2.5", "3.5"], "4,5"),
        (["1.5 kg", "2.5 kg", "3.5 kg"], "300 g"),
        (["100", "200", "300"], "5k"),
        (["2024-01-01", "2024-01-05", "2024-02-01"], "2024-02-30"),
        (["2024-01-01", "2024-01-05", "2024-02-01"], "soon"),
    ],
)
def test_invalid_cell_is_rejected_unless_declared_missing_or_text(
    make_column, valid_cells, invalid_cell
):
    with pytest.raises(TableError, match=f"Line 5, column 'x': '{invalid_cell}'.*`missing="):
        parse_column(make_column([*valid_cells, invalid_cell]))
    assert parse_column(
        make_column([*valid_cells, invalid_cell], missing=[invalid_cell])
    ).missing.tolist() == [0, 0, 0, 1]
    assert parse_column(make_column([*valid_cells, invalid_cell], text=["x"])).kind == "text"


def test_a_missing_code_covers_its_decimal_spellings(make_column):
    parsed = parse_column(make_column(["-999", "-999.00", "-9990", "3.5"], missing=["-999"]))
    assert parsed.missing.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"] * 5,
        ["1st", "2nd", "3rd"] * 5,
        ["20-29", "30-39"] * 5,
        ["A11", "A12", "A13"] * 5,
        ["may", "jun"] * 5,
        ["F"] * 5,
        ["yes", "no", "maybe"] * 5,
    ],
)
def test_codes_and_scales_are_text(make_column, cells):
    parsed = parse_column(make_column(cells))
    assert (parsed.kind, parsed.categories.spellings) == ("text", sorted(set(cells)))


@pytest.mark.parametrize("cells", [["TRUE", "false"], ["Yes", "no"], ["Y", "N"], ["t", "f"]])
def test_boolean_spellings_are_parsed(make_column, cells):
    parsed = parse_column(make_column([*cells, ""]))
    assert parsed.kind == "boolean"
    np.testing.assert_array_equal(parsed.values, [1, 0, NAN])


def test_spellings_of_one_word_are_one_category(make_column):
    parsed = parse_column(
        make_column(["Café", "Café", " CAFÉ ", "Cafe\u0301", "café.", "none", "NA"])
    )
    assert parsed.categories.spellings == ["Café", "none"]
    np.testing.assert_array_equal(parsed.values, [0, 0, 0, 0, 0, 1, NAN])


SHUFFLED = np.random.default_rng(0).permutation(50)
START = pd.Timestamp("2024-01-01")


@pytest.mark.parametrize(
    ("name", "values", "identifier"),
    [
        ("n", np.arange(1, 51), True),
        ("PassengerId", SHUFFLED + 700, True),
        ("Unnamed: 0", SHUFFLED, True),
        ("who", [f"Person {n}" for n in SHUFFLED], True),
        ("at", START + pd.to_timedelta(SHUFFLED * 61, "s"), True),
        ("day", START + pd.to_timedelta(np.arange(50), "D"), True),
        ("area", SHUFFLED * 13 + 5, False),
        ("rank", SHUFFLED + 1, False),
        ("year", np.arange(1970, 2020), False),
        ("time", np.arange(50) + 1_700_000_000, False),
        ("dose", np.arange(50) / 7, False),
        ("humid", SHUFFLED, False),
        ("NO", SHUFFLED * 3, False),
        ("No.", SHUFFLED + 100, True),
        ("price index", SHUFFLED, False),
        ("store_id", SHUFFLED % 4, False),
        ("born", START + pd.to_timedelta(SHUFFLED * 97, "D"), False),
        ("x", [0, 1, 2, 3], False),
    ],
)
def test_identifier_columns_are_detected(name, values, identifier):
    assert parse_column(pd.Series(values, name=name)).is_identifier is identifier


@given(st.lists(st.text("aAnN01. \t\0?éß１", max_size=4), min_size=1))
def test_categories_are_grouped_by_key_under_their_most_frequent_spelling(cells):
    categories = find_categories(pd.Series(cells, dtype="str"))
    cells = [cell.strip() for cell in cells]
    keys = [normalize_cell(cell) for cell in cells]
    assert categories.keys == sorted(set(keys) - MISSING_TEXT)
    assert categories.codes.tolist() == [
        -1 if k in MISSING_TEXT else categories.keys.index(k) for k in keys
    ]
    assert categories.spellings == [
        max(sorted(cell for cell in cells if normalize_cell(cell) == key), key=cells.count)
        for key in categories.keys
    ]


@pytest.mark.parametrize(
    "years", [(1949, 1968, 1969, 1990), (1952, 1966), (1995, 2024), (2021, 2038, 2055)]
)
@pytest.mark.parametrize("date_format", ["%d-%b-%y", "%d/%m/%y"])
def test_two_digit_years_keep_their_order(make_column, years, date_format):
    parsed = parse_column(
        make_column([datetime(year, 3, 13).strftime(date_format) for year in years])
    )
    assert parsed.values.tolist() == [to_utc_seconds(year, 3, 13) for year in years]


def test_two_digit_years_that_fill_a_century_are_refused(make_column):
    with pytest.raises(TableError, match=r"fill a century.*`text="):
        parse_column(make_column([f"13/03/{year:02}" for year in range(100)]))


def test_durations_are_numbers(make_column):
    parsed = parse_column(make_column([f"{hours}:01:02" for hours in range(0, 120, 10)]))
    assert (parsed.kind, parsed.is_identifier) == ("number", False)
    assert parsed.values.tolist() == [3600 * hours + 62 for hours in range(0, 120, 10)]


def test_text_option_distinguishes_na_from_an_empty_cell(make_column):
    parsed = parse_column(make_column(["NA", "", "EU"], text=["x"]))
    assert (parsed.categories.spellings, parsed.missing.tolist()) == (
        ["EU", "NA"],
        [False, True, False],
    )


@pytest.mark.filterwarnings("error")
def test_codes_that_resemble_overflowing_numbers_are_text_without_a_warning(make_column):
    codes = ["2010E1234", "2010E0042", "2011A0001", "2010E0007", "2012B0001"]
    assert parse_column(make_column(codes)).kind == "text"


@pytest.mark.parametrize("kind", [pd.Timedelta, timedelta])
def test_python_and_pandas_multiday_durations_are_parsed(make_column, kind):
    seconds = [90, 86_400, 200_000.5, -3600]
    assert parse_column(make_column([kind(seconds=n) for n in seconds])).values.tolist() == seconds
