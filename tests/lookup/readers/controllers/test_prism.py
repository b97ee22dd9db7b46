import gzip

import pytest

from pleatnet.errors import TableError

STATES = "# States\n(x,done,k)\n0:(-2,false,4)\n1:(3,true,4)\n2:(0,true,4)\n"
EXPECTED = {(-2, 0, 4): {"east"}, (3, 1, 4): {"(unlabelled)"}}


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("states_name", ["a.sta", "a_states.prism"])
@pytest.mark.parametrize(
    "strategy",
    [
        "0:east\n1:null\n",
        "0=east\n1=\n2=?\n",
        "(-2,false,4)=east\n(3,true,4)=\n",
        "0=1.0:east\n1=1.0:null\n",
    ],
)
def test_export_forms_give_one_table(read_files, list_entries, strategy, states_name, is_zipped):
    table = read_files({"a.prism": strategy, states_name: STATES}, is_zipped)
    axes = [(axis.name, axis.first_input, axis.size, axis.values) for axis in table.axes]
    assert axes == [("x", -2, 6, None), ("done", 0, 2, None), ("k", 4, 1, None)]
    assert list_entries(table) == EXPECTED


def test_states_file_is_found_in_compressed_forms(read_files, list_entries):
    strategy = "0:east\n1:\n"
    files = {"./out/b.txt": strategy, "./model.sta": STATES, "model.nm": "mdp\n"}
    assert list_entries(read_files(files, is_zipped=True)) == EXPECTED
    files = {"a.txt.gz": strategy, "a.sta.gz": STATES}
    compressed = {name: gzip.compress(text.encode()) for name, text in files.items()}
    assert list_entries(read_files(compressed)) == EXPECTED


def test_memory_is_an_axis_and_choice_indices_are_labels(read_files, list_entries):
    table = read_files({"a.txt": "(1,2),0=10\n(1,2),1=2\n(1,3),1=-1\n"})
    assert [axis.name for axis in table.axes] == ["x0", "x1", "memory"]
    assert list_entries(table) == {(1, 2, 0): {10}, (1, 2, 1): {2}}


@pytest.mark.parametrize(
    ("strategy", "states", "message"),
    [
        ("0:a\n", None, "-exportstates.*a.sta"),
        ("0:a\n3:a\n", STATES, "a.prism, line 2: expected the index of a state in a.sta"),
        ("0:a\n1\n", STATES, "a.prism, line 2: expected STATE=ACTION"),
        ("0:east\n1:ea", STATES, "a.prism, line 2: .*truncated"),
        ("0:a\n1:a\n0:b\n", STATES, "line 3: the state has another action on line 1"),
        ("0=a\n1,0=a\n", STATES, "line 2: .*form of the first line"),
        ("0=0.5:a+0.5:b\n", STATES, "line 1: .*randomised"),
        ("0=a\n1=a\n2=b+\n0=b+\n", STATES, "line 3: expected the name or the index"),
        (f"0=a\n{2**53}=a\n", STATES, "line 2: expected a number between"),
        ("0=?\n", STATES, "allows no action"),
        ("0:a\n", STATES[:-4], "a.sta, line 5: expected INDEX"),
        ("0:a\n", STATES.replace("3,true", "3"), "a.sta, line 4: expected 3 values"),
        ("0:a\n", STATES.replace("2:", "1:"), "a.sta, line 5: .*no earlier line"),
        ("0:a\n", STATES.replace("done", "x"), "a.sta, line 2: expected the distinct names"),
        ("0:a\n", "(x)\n", "line 1: expected the index of a state"),
        ("0:a\n", "", "a.sta, line 1: .*empty"),
    ],
)
def test_damage_is_reported_with_its_line(read_files, strategy, states, message):
    with pytest.raises(TableError, match=message):
        read_files({"a.prism": strategy} | ({} if states is None else {"a.sta": states}))
