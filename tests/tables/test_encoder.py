import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from pleatnet.errors import ModelFileError, TableError
from pleatnet.tables import ColumnEncoding, Schema, TableEncoder, TableWarning, encoder

TRAINING = """\
id;Body Mass;colour;paid;day;site
11;1.500,5;red;yes;31/01/2024;north
12;;blue;no;02/02/2024;north
13;3,5;;yes;05/02/2024;north
"""
MATRIX = [
    [1500.5, 0, 0, 1, 0, 1, -2],
    [3.5, 1, 1, 0, 0, 0, 0],
    [3.5, 0, 0, 0, 1, 1, 3],
]


@pytest.fixture
def fitted_encoder(read_content):
    return TableEncoder().fit(read_content(TRAINING))


def test_every_column_kind_is_encoded(read_content, fitted_encoder):
    assert fitted_encoder.transform(read_content(TRAINING)).tolist() == MATRIX
    assert TableEncoder().fit_transform(read_content(TRAINING)).tolist() == MATRIX
    kinds = [column.kind for column in fitted_encoder.columns_]
    assert kinds == ["identifier", "number", "category", "boolean", "date", "constant"]
    assert fitted_encoder.get_feature_names_out().tolist() == [
        *["Body Mass", "Body Mass is missing", "colour=blue", "colour=red", "colour is missing"],
        *["paid", "day"],
    ]


def test_single_row_uses_the_training_notation(read_content, fitted_encoder):
    row = read_content("day;paid;colour;body_mass;spare\n03/02/2024;1;RED;1.234;2.5\n")
    assert fitted_encoder.transform(row).tolist() == [[1234, 0, 0, 1, 0, 1, 1]]


def test_unambiguous_new_table_overrides_the_training_notation(read_content, fitted_encoder):
    rows = read_content(
        "day,paid,colour,Body Mass\n02/03/2024,no,red,1.234\n02/13/2024,no,red,0.5\n"
    )
    assert fitted_encoder.transform(rows)[:, [0, 6]].tolist() == [[1.234, 1], [0.5, 11]]


def test_conflicting_notations_are_stored_per_column(read_content):
    mixed = TableEncoder().fit(read_content("a;b\n1.5;1,5\n2.5;2,5\n"))
    assert mixed.transform(read_content("a;b\n0.5;1,234\n")).tolist() == [[0.5, 1.234]]


def test_rows_with_unseen_or_newly_missing_values_are_encoded(read_content, fitted_encoder):
    with pytest.warns(TableWarning, match="'green'|'perhaps'|'day' is missing"):
        X = fitted_encoder.transform(read_content("Body Mass,colour,paid,day\n2,green,perhaps,\n"))
    assert X.tolist() == [[2, 0, 0, 0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Body Mas,colour,paid,day\n2,red,no,\n", "no column 'Body Mass'.*Did you mean 'Body Mas'"),
        ("Body Mass,colour,paid,day\nheavy,red,no,\n", "Line 2, column 'Body Mass': 'heavy'"),
        ("Body Mass,colour,paid,day\n2%,red,no,\n", "Line 2, column 'Body Mass': '2%'"),
        ("Body Mass,colour,paid,day\n2,red,no,45000\n", "'45000' is not a date"),
    ],
)
def test_transform_names_absent_columns_and_invalid_cells(
    read_content, fitted_encoder, content, message
):
    with pytest.raises(TableError, match=message):
        fitted_encoder.transform(read_content(content))


def test_codes_stay_categories_when_a_new_table_has_only_numbers(read_content):
    fitted_encoder = TableEncoder().fit(pd.DataFrame({"doors": ["2", "4", "5more"] * 4}))
    assert fitted_encoder.transform(pd.DataFrame({"doors": [4.0]})).tolist() == [[0, 1, 0]]


def test_only_rare_values_are_pooled():
    cells = ["usual"] * 40 + ["other"] * 9 + [None] * 5 + [f"note {n}" for n in range(200)]
    fitted_encoder = TableEncoder().fit(pd.DataFrame({"t": cells, "x": np.arange(254) / 7}))
    assert fitted_encoder.get_feature_names_out().tolist() == [
        "t=other",
        "t=usual",
        "t is missing",
        "x",
    ]
    assert "200 rare values" in fitted_encoder.columns_[0].describe()


def test_identifiers_are_excluded_unless_requested_or_the_only_columns():
    frame = pd.DataFrame({"id": range(12), "who": list("lkjihgfedcba"), "x": 0.5})
    with pytest.warns(TableWarning, match="identifiers: 'who'. `keep_identifiers=True`"):
        assert TableEncoder().fit_transform(frame).tolist() == [[0.5]] * 12
    with_identifiers = TableEncoder(keep_identifiers=True).fit_transform(frame)
    assert with_identifiers.tolist() == [[n, 11 - n, 0.5] for n in range(12)]
    assert TableEncoder().fit_transform(frame[["id"]]).ravel().tolist() == list(range(12))


def test_consecutive_seconds_stay_distinct_in_float32():
    timestamps = pd.Timestamp("2031-05-06 07:08:09") + pd.to_timedelta(np.arange(1000), "s")
    X = TableEncoder().fit_transform(pd.DataFrame({"at": timestamps}))
    assert (np.diff(X.astype(np.float32).ravel()) == 1).all()


def test_typed_pandas_and_polars_frames_are_encoded():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], dtype="Int64"),
            "price": [Decimal("0.1"), Decimal("2.50"), Decimal("3")],
            "wait": pd.to_timedelta([1, 2, 90], "s"),
            "at": pd.date_range("2024-01-01", periods=3, freq="h", tz="Asia/Tokyo"),
            "zone": pd.Categorical(["7", "8", "7"]),
        }
    )
    expected = [[1, 0, 0.1, 1, -3600, 1, 0], [1, 1, 2.5, 2, 0, 0, 1], [3, 0, 3, 90, 3600, 1, 0]]
    original = frame.copy()
    assert TableEncoder().fit_transform(frame).tolist() == expected
    pd.testing.assert_frame_equal(frame, original)
    assert not frame.attrs
    polars = pytest.importorskip("polars")
    assert TableEncoder().fit_transform(polars.from_pandas(frame)).tolist() == expected


def test_encoder_supports_pipelines_pickling_and_set_output():
    frame = pd.DataFrame({"colour": ["red", "blue"] * 15, 3: 1.0}, index=range(100, 130))
    pipeline = make_pipeline(TableEncoder(), LogisticRegression())
    assert cross_val_score(pipeline, frame, frame["colour"] == "red").min() == 1
    pandas_encoder = pickle.loads(
        pickle.dumps(TableEncoder().set_output(transform="pandas").fit(frame))
    )
    assert pandas_encoder.transform(frame).loc[100].to_dict() == {
        "colour=blue": 0,
        "colour=red": 1,
        "3": 1,
    }
    assert pandas_encoder.transform(frame.to_numpy()).iloc[0].tolist() == [0, 1, 1]


def test_constant_one_dimensional_and_oversized_tables_are_rejected(monkeypatch):
    with pytest.raises(TableError, match="no column to learn from"):
        TableEncoder().fit(pd.DataFrame({"a": ["k", "k"], "b": [None, None]}))
    with pytest.raises(TableError, match=r"one row is frame.iloc\[\[0\]\]"):
        TableEncoder().fit(pd.Series({"a": 1, "b": "k"}))
    monkeypatch.setattr(encoder, "MAX_NUMBERS", 5)
    with pytest.raises(TableError, match="more than 5 numbers"):
        TableEncoder().fit_transform(pd.DataFrame({"a": list("abc")}))


def test_schema_round_trips_through_json_and_describes_each_input(read_content, fitted_encoder):
    saved = json.loads(json.dumps(Schema("label", fitted_encoder).to_dict(), allow_nan=False))
    schema = Schema.from_dict(saved)
    assert schema.encoder.columns_ == fitted_encoder.columns_
    assert schema.encoder.transform(read_content(TRAINING)).tolist() == MATRIX
    assert len(schema.describe()) == 7
    assert "days since 2024-02-02" in schema.describe()[-1]
    saved["encodings"][1]["kind"] = "tensor"
    with pytest.raises(ModelFileError, match="damaged"):
        Schema.from_dict(saved)


@parametrize_with_checks([TableEncoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_input_features_name_the_outputs_of_a_matrix():
    fitted_encoder = TableEncoder().fit([[1.5, "a"], [None, "b"]])
    assert fitted_encoder.get_feature_names_out(["x", "k"]).tolist() == [
        "x",
        "x is missing",
        "k=a",
        "k=b",
    ]
    with pytest.raises(TableError, match="length equal to 2"):
        fitted_encoder.get_feature_names_out(["x"])


def test_numeric_schema_reads_booleans_as_zero_and_one(read_content):
    schema = Schema.from_numeric_columns(["x", "paid"], "label")
    assert schema.transform(read_content("x,paid\n1.5,True\n2,False\n")).tolist() == [
        [1.5, 1],
        [2, 0],
    ]
    assert schema.transform(read_content("x,paid\n1.5,true\n")).tolist() == [[1.5, 1]]
    with pytest.raises(TableError, match="'f' is not a number"):
        schema.transform(read_content("x,paid\n1.5,f\n"))


def test_whole_numbers_option_uses_the_fewest_decimals():
    frame = pd.DataFrame({"n": [3, 40, 5], "x": [0.07, None, 1.1]})
    fitted_encoder = TableEncoder(whole_numbers=True).fit(frame)
    assert fitted_encoder.transform(frame).tolist() == [[3, 7, 0], [40, 7, 1], [5, 110, 0]]
    assert fitted_encoder.transform(pd.DataFrame({"n": [3.4], "x": [0.126]})).tolist() == [
        [3, 13, 0]
    ]
    for cell in (1 / 3, 3e9):
        with pytest.raises(TableError, match=r"Row 2, column 'x'.*too many digits"):
            TableEncoder(whole_numbers=True).fit(pd.DataFrame({"x": [1, cell]}))


@pytest.mark.parametrize(
    "settings",
    [
        {"transform_output": "pandas"},
        {"transform_output": "polars"},
        {"assume_finite": True, "enable_metadata_routing": True, "skip_parameter_validation": True},
    ],
)
def test_global_settings_and_numpy_parameters_change_no_result(read_content, settings):
    text = "mass,sent,town\n1.5,01/02/2024,Oslo\n,03/02/2024,Bern\n2.5,02/02/2024,Oslo\n"
    table, expected = read_content(text, day_first=np.True_), [[15, 0, -1, 0, 1], [15, 1, 1, 1, 0]]
    with sklearn.config_context(**settings):
        encoder = TableEncoder(np.False_, whole_numbers=np.True_)
        assert np.asarray(encoder.fit_transform(table))[:2].tolist() == expected
        saved = json.dumps(Schema("", encoder).to_dict())
        for X in (encoder.fit_encode(table), Schema.from_dict(json.loads(saved)).transform(table)):
            assert (type(X), X[:2].tolist()) == (np.ndarray, expected)


def test_an_axis_of_a_lookup_table_is_read_as_indexes():
    encoder = TableEncoder.from_columns([ColumnEncoding("x", "number", values=[-0.5, 0, 0.3])])
    rows = pd.DataFrame({"x": [0.1 + 0.2, -0.5, 0.1 + 0.2 - 0.3]})
    assert encoder.encode(rows).tolist() == [[2], [0], [1]]
    with pytest.raises(TableError, match=r"Row 2, column 'x': '0\.2' is not one of the values"):
        encoder.encode(pd.DataFrame({"x": [0, 0.2]}))
