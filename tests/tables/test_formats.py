import datetime
import io
import json
import pickle
import sqlite3
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet
from tables.workbook_builders import make_book

from pleatnet.errors import TableError
from pleatnet.tables import TableEncoder, TableWarning, labelled, parse_column

ARFF = """% parts
@RELATION parts
@attribute 'body mass' numeric
@attribute serial integer
@attribute shade {1, 2, NA}
@attribute made date "yyyy-MM-dd"
@attribute verdict {pass, 'fail, badly'}
@data
1.200,9007199254740993,NA,2024-01-02,pass
7,9007199254740992,2,2024-01-01,'fail, badly'
{0 ?, 1 9007199254740995, 3 2024-01-02}
"""
RECORDS = [
    {"mass": 1.2, "box": {"depth": 9007199254740993}, "label": "a"},
    {"mass": 7, "box": {"depth": 9007199254740992}, "label": "b"},
    {"label": "a", "mass": None},
]


def encode_table(table, target):
    rows, encoder = labelled(table, target), TableEncoder()
    X = encoder.fit_transform(rows.features)
    columns = dict(zip(encoder.get_feature_names_out(), X.T.tolist(), strict=True))
    return columns, rows.labels.tolist()


def test_arff_keeps_its_names_and_types(read_content):
    columns, labels = encode_table(read_content(ARFF), "verdict")
    assert labels == ["pass", "fail, badly", "pass"]
    assert columns == {
        "body mass": [1.2, 7, 1.2],
        "body mass is missing": [0, 0, 1],
        "serial": [0, -1, 2],
        "shade=1": [0, 0, 1],
        "shade=2": [0, 1, 0],
        "shade=NA": [1, 0, 0],
        "made": [0, -1, 0],
    }


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=1).encode("utf-16"),
        json.dumps({"count": 3, "rows": RECORDS}),
        "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    ],
)
def test_json_arrays_and_json_lines_give_the_same_table(read_content, text):
    columns, labels = encode_table(read_content(text), "label")
    assert (columns["mass"], columns["box.depth"], labels) == ([1.2, 7, 1.2], [0, -1, -1], [*"aba"])


def test_json_lines_are_indexed_by_line(read_content):
    assert read_content('{"a": 1}\n\n{"a": 2}\n').lines.tolist() == [1, 3]
    assert read_content('{"a": 1, "b": {"c": 2}}\n').frame.shape == (1, 2)


def test_libsvm_has_its_label_first_and_zeros_for_the_rest(read_content):
    columns, labels = encode_table(read_content("# made up\n+1 1:0.5 3:2\n-1\n-1 2:1e-3\n"), 1)
    assert labels == [1, -1, -1]
    assert list(columns.items()) == [
        *[("feature 1", [0.5, 0, 0]), ("feature 2", [0, 0, 0.001]), ("feature 3", [2, 0, 0])]
    ]
    new_frame = read_content("1 1:4\n", expect=list(columns)).frame
    assert new_frame[list(columns)].to_numpy().tolist() == [[4, 0, 0]]


def capture_bytes(write):
    write(file := io.BytesIO())
    return file.getvalue()


def make_sqlite_database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t(x)")
    return connection.serialize()


FRAME = pd.DataFrame({"x": [1.5, 2.5]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1,2\n", "ARFF file is damaged.*line 12"),
        ('{"a": 1}\n{"a": }\n', "Line 2 is not JSON"),
        ('// note\n[{"a": 1}]', "Line 1 is not JSON"),
        (FRAME.to_json(), "not a list of records"),
        (FRAME.to_json(orient="values"), "not a list of records"),
        ("1 2:1 1:1\n", "libsvm file is damaged"),
        ("1 999999999:1\n", "more than 20,000 columns"),
        (FRAME.to_html(), "HTML"),
        (FRAME.to_html().encode("utf-16"), "HTML"),
        (pickle.dumps(FRAME), "binary data.*CSV or Parquet"),
        (capture_bytes(FRAME.to_stata), "binary data.*CSV or Parquet"),
        (capture_bytes(lambda file: np.save(file, FRAME)), "binary data.*numpy"),
        (capture_bytes(lambda file: feather.write_feather(FRAME, file)), "arrow"),
        (make_sqlite_database(), "sqlite"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_damaged_and_unsupported_formats_are_rejected(read_content, content, message):
    with pytest.raises(TableError, match=message):
        read_content(content)


def test_parquet_cells_never_pass_through_text(read_content):
    distant_date = datetime.datetime(9999, 12, 31)
    cells = pa.table(
        {
            "exact": [Decimal("1.200"), Decimal("7.000")],
            "text": ["1,5", "2,5"],
            "until": [distant_date, distant_date],
            "blob": [b"\xff\x00", b"\x80"],
        }
    )
    options = {"use_deprecated_int96_timestamps": True}
    frame = read_content(
        capture_bytes(lambda file: parquet.write_table(cells, file, **options))
    ).frame
    assert parse_column(frame["exact"]).values.tolist() == [1.2, 7]
    assert (
        parse_column(frame["until"]).values[0]
        == distant_date.replace(tzinfo=datetime.UTC).timestamp()
    )
    with pytest.raises(TableError, match="'blob' holds binary data"):
        parse_column(frame["blob"])


def make_workbook(merged=(), **sheets):
    book = make_book(**sheets)
    for cells in merged:
        book.worksheets[-1].merge_cells(cells)
    return capture_bytes(book.save)


def test_workbook_cells_keep_their_values_beside_text(read_content):
    durations = [datetime.time(3), datetime.timedelta(hours=41, seconds=1), "2:00:00"]
    rows = [["n", "wait"], *zip([1.2, 7, "2.500,5"], durations, strict=True)]
    X = TableEncoder().fit_transform(read_content(make_workbook(Data=rows)))
    assert X.tolist() == [[1.2, 10_800], [7, 147_601], [2500.5, 7200]]


def test_each_merged_cell_has_the_value_of_its_range(read_content):
    rows = [["Survey"], ["p", "q", "label"], [1, None, "a"], [2, 3, None], [4, 5, "b"]]
    with pytest.warns(TableWarning, match="Skipped line 1"):
        frame = read_content(make_workbook(["A1:C1", "A3:B3", "C3:C4"], Data=rows)).frame
    assert frame.to_dict("list") == {"p": [1, 2, 4], "q": [1, 3, 5], "label": [*"aab"]}


def test_sheet_is_chosen_by_expected_names_or_with_a_warning(read_content):
    about = [["field", "meaning"], ["label", "the class"]]
    book = make_workbook(About=about, Data=[["x", "label"], [1, "a"], [2, "b"]])
    assert read_content(book, expect=["label"]).frame["x"].tolist() == [1, 2]
    with pytest.warns(TableWarning, match="'About', not 'Data'.*`sheet`"):
        read_content(book)


def test_formulas_without_values_are_refused_only_in_the_table(read_content):
    rows = [["site", "x", "label"], ["n", 1, "a"], ["s", 2, "b"]]
    with pytest.raises(TableError, match="formula in B4 has no stored value"):
        read_content(make_workbook(Data=[*rows, ["e", "=B2*2", "a"]]))
    with pytest.warns(TableWarning, match="Skipped line 4"):
        assert len(read_content(make_workbook(Data=[*rows, ["Total", "=SUM(B2:B3)"]])).frame) == 2


def test_row_of_only_formulas_without_values_is_rejected(read_content):
    with pytest.raises(TableError, match="formula in B3 has no stored value"):
        read_content(make_workbook(Data=[["x", "y"], [1, 2], ["=A2+1", "=B2+1"], [3, 4]]))


def test_target_name_merged_over_two_header_rows_is_found(read_content):
    rows = [["Size", None, "label"], ["p", "q"], [1, 2, "a"], [3, 4, "b"], [5, 6, "a"]]
    with pytest.warns(TableWarning, match="Skipped line 1"):
        table = read_content(make_workbook(["A1:B1", "C1:C2"], Data=rows), expect=["label"])
    assert list(table.frame.columns) == ["p", "q", "label"]


def test_libsvm_may_be_indented_and_times_of_day_are_not_libsvm(read_content):
    assert read_content("\n +1 1:0.5\n -1 2:3\n").frame.to_numpy().tolist() == [
        [1, 0.5, 0],
        [-1, 0, 3],
    ]
    assert read_content("1 10:30\n0 11:45\n").frame["column 2"].tolist() == ["10:30", "11:45"]


def test_arff_keywords_may_end_in_a_tab(read_content):
    frame = read_content("@relation\tr\n@attribute\tx\treal\n@data\n1.5\n").frame
    assert frame.to_dict("list") == {"x": [1.5]}
