import pytest

from pleatnet.errors import TableError


def test_permissive_rows_form_sets_of_joint_labels(read_files, list_entries):
    text = "#PERMISSIVE,,,\n#BEGIN 2 2,,,\n0.5,7,1,0.1\n\n1e1, 7,2,0.1\n0.50,7,2,0.10"
    table = read_files({"a.csv": text})
    assert table.shape == (2, 1)
    assert table.classes.tolist() == [(1, 0.1), (2, 0.1)]
    assert list_entries(table) == {(0.5, 7): {(1, 0.1), (2, 0.1)}, (10, 7): {(2, 0.1)}}


def test_text_actions_are_read_literally(read_files, list_entries):
    table = read_files({"a.csv": '#NON-PERMISSIVE\n#BEGIN 1 1\n0,NA\n1,"Go"\n2,go\n2,go\n'})
    assert list_entries(table) == {(0,): {"NA"}, (1,): {"Go"}, (2,): {"go"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#NON-PERMISSIVE\n#BEGIN 1 1\n0,1\n1,1\n0,2\n", "line 5: .* on line 3.*#PERMISSIVE"),
        ("#PERMISSIVE\n#BEGIN 2 1\n0,1,1\n\n0,2", "line 5: expected 3 values"),
        ("#PERMISSIVE\n#BEGIN 1 1\n0,1\n1,", "line 4: expected the value of an output"),
        ("#PERMISSIVE\n#BEGIN 1 1\n0,1\nnan,1\n", "line 4: expected a number"),
        (f"#PERMISSIVE\n#BEGIN 1 1\n{2**53 + 1},1\n", "line 3: expected a number"),
        (b"#PERMISSIVE\n#BEGIN 1 1\n0,\xff\n", "line 3: .*UTF-8"),
        ("#PERMISSIVE\n#BEGIN 1\n", "line 2: expected #BEGIN"),
        ("#PERMISSIVE\n", "line 2: the file is truncated"),
        ("#BEGIN 1 1\n0,1\n", "line 1: expected #PERMISSIVE"),
        ("#PERMISSIVE\n#BEGIN 1 1\n", "allows no action"),
    ],
)
def test_damage_is_reported_with_its_line(read_files, text, message):
    with pytest.raises(TableError, match=message):
        read_files({"a.csv": text})
