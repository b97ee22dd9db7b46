"""Parsing dates and times in common notations, as seconds since 1970 in UTC."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pleatnet.errors import TableError
from pleatnet.messages import Parameter
from pleatnet.tables.cells import (
    Notation,
    ParsedColumn,
    advise_categories,
    extract_groups,
    match_pattern,
    reject_cells,
    to_trimmed_strings,
)
from pleatnet.utils.arrays import Floats

SECONDS_PER_DAY = 86_400
DURATION_UNIT = "seconds (h:mm:ss)"  # The unit of times that come without a day.
NUMERIC_DATE_PATTERN = r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)"
_YEAR_FIRST = r"\d{4}[/.-]\d\d?[/.-]\d\d?|\d{4}-(?:0[1-9]|1[0-2])"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_OF_MONTH = r"\d\d?(?:st|nd|rd|th)?"
# Each form has a year, so that nothing is filled in from today's date.
_NAMED_MONTH_DATE = (
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY_OF_MONTH}\.?[ /-]?{_MONTH},?[ /-]?|"
    rf"{_MONTH}[ /-]{_DAY_OF_MONTH},?[ /-])"
    rf"(?:\d{{4}}|\d\d)|{_MONTH}[ -]\d{{4}}|\d{{4}}[ -]{_MONTH}[ -]{_DAY_OF_MONTH}"
)
_TIME_WITH_GROUPS = (
    r"(?i:(?:(?P<days>-?\d{1,6}) days?,? \+?)?"  # As Python and pandas write a long duration.
    r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?"
    r"(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)"
)
_ANY_DATE = "|".join([_YEAR_FIRST, NUMERIC_DATE_PATTERN.replace("(", "(?:"), _NAMED_MONTH_DATE])
_TIME_WITHOUT_GROUPS = re.sub(r"\?P<\w+>", "?:", _TIME_WITH_GROUPS)
DATE_REGEX = re.compile(
    rf"(?i:(?P<day>{_ANY_DATE})?(?:(?:^|,? +|T)(?P<clock>{_TIME_WITHOUT_GROUPS}))?)"
)
_TWO_DIGIT_YEAR_DATE = r"^(\D*\d\d?(?:[/.-]\d\d?)?\D+)(\d\d)$"


def to_epoch_seconds(timestamps: pd.Series) -> Floats:
    """Return seconds since 1970 in UTC; a timestamp without a zone is taken as UTC."""
    naive = timestamps.dt.tz_convert(None) if timestamps.dt.tz else timestamps
    elapsed = naive.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")
    return elapsed / np.timedelta64(1, "s")


def infer_day_first(cells: pa.Array) -> bool | None:
    """Return whether the day comes first, or None if `cells` indicate both orders or neither."""
    above_12 = r"(?:1[3-9]|2\d|3[01])"
    up_to_12 = r"(?:0?[1-9]|1[0-2])"
    suffix = r"[/.-]\d\d(?:\d\d)?(?:\D.*)?"
    day_first = match_pattern(cells, f"{above_12}[/.-]{up_to_12}{suffix}").any()
    month_first = match_pattern(cells, f"{up_to_12}[/.-]{above_12}{suffix}").any()
    return None if day_first == month_first else bool(day_first)


def parse_dates(column: pd.Series, notation: Notation) -> ParsedColumn:
    """Parse dates, or a column of times without dates as durations in seconds; NaN if invalid.

    `notation` decides what the column leaves ambiguous. If it does not, TableError is raised.
    """
    # Days and times of day repeat even where timestamps do not, so each is parsed only once.
    cells = to_trimmed_strings(column)
    parts = extract_groups(pc.if_else(match_pattern(cells, ""), None, cells), DATE_REGEX.pattern)
    days, times = (part.dictionary_encode() for part in parts.values())
    day_codes, time_codes = (part.indices.fill_null(-1).to_numpy() for part in (days, times))
    offsets = np.append(_parse_times(times.dictionary), np.nan)[time_codes]
    if days.dictionary.to_pylist() == [""]:
        return ParsedColumn("number", offsets, unit=DURATION_UNIT)

    text = pd.Series(days.dictionary, dtype="str", name=column.name).replace("", "1970-01-01")
    first_year = notation.first_year or _infer_first_year(text)
    years = {f"{year % 100:02}": str(year) for year in range(first_year, first_year + 100)}
    text = text.str.replace(_TWO_DIGIT_YEAR_DATE, lambda day: day[1] + years[day[2]], regex=True)
    day_first = Notation(day_first=infer_day_first(days.dictionary)).fill_from(notation).day_first
    midnights = _parse_days(text, bool(day_first))
    if day_first is None:
        is_ambiguous = ~np.isclose(midnights, _parse_days(text, True), 0, 0, equal_nan=True)
        problem = (
            t"may have its day or its month first. "
            t"Pass {Parameter('day_first', True)} or {Parameter('day_first', False)}"
        )
        reject_cells(column, is_ambiguous[day_codes], t"{problem}{advise_categories(column.name)}.")
    return ParsedColumn(
        "date", midnights[day_codes] + offsets, Notation(None, day_first, first_year)
    )


def _infer_first_year(days: pd.Series) -> int:
    """Return the first of the 100 years in which the two-digit years of `days` are placed.

    It is the middle of their longest gap. A gap that contains 1950 counts double.
    """
    years = np.unique(days.str.extract(_TWO_DIGIT_YEAR_DATE)[1].dropna().astype(int))
    if not len(years):
        full_years = days.str.extract(r"(\d{4})")[0].dropna().astype(int)
        return int(full_years.median()) - 50 if len(full_years) else 1950
    gaps = np.diff(years, append=years[0] + 100)
    if gaps.max() < 5:
        problem = f"The two-digit years in column {days.name!r} fill a century."
        raise TableError(t"{problem} Write them in full{advise_categories(days.name)}.")
    widest = np.argmax(gaps * (1 + ((49 - years) % 100 < gaps)))
    return 1900 + int(years[widest] + (gaps[widest] + 1) // 2) % 100


def _parse_days(days: pd.Series, day_first: bool) -> Floats:
    """Return seconds since 1970 at the start of each day, and a final NaN for the code -1."""
    text = days.str.replace(
        f"^{NUMERIC_DATE_PATTERN}$", r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True
    )
    has_month_name = text.str.contains("[A-Za-z]").to_numpy()
    values = to_epoch_seconds(pd.to_datetime(text, format="ISO8601", errors="coerce"))
    values[has_month_name] = to_epoch_seconds(
        pd.to_datetime(text[has_month_name], format="mixed", errors="coerce")
    )
    return np.append(values, np.nan)


def _parse_times(times: pa.Array) -> Floats:
    """Return each of `times` in seconds since midnight UTC; 0 if empty, and NaN if ambiguous."""
    parts = extract_groups(times, _TIME_WITH_GROUPS)
    days, hours, minutes, seconds, zone, zone_minutes = (
        np.asarray(pc.if_else(match_pattern(part, ".+"), part, "0").cast(pa.float64()))
        for name, part in parts.items()
        if name != "half"
    )
    twelve_hour = match_pattern(parts["half"], ".+") & (hours <= 12)
    hours = np.where(twelve_hour, hours % 12 + 12 * match_pattern(parts["half"], "(?i)pm"), hours)
    # Beside 1:02:03, 59:30 may be minutes and seconds.
    if match_pattern(parts["seconds"], ".+").any():
        hours[(hours > 24) & match_pattern(parts["seconds"], "")] = np.nan
    minutes = minutes - np.copysign(zone_minutes, zone)
    return np.round(SECONDS_PER_DAY * days + 3600 * (hours - zone) + 60 * minutes + seconds, 6)
