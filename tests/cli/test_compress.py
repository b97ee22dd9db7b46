"""`pleatnet compress`: its options, its report and its files."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pleatnet import load
from pleatnet.lookup import compressor

ROWS, COLUMNS = np.ogrid[:40, :30]
TABLE = np.where(ROWS > 36, -1, (ROWS + 2 * COLUMNS) // 40)
QUICK = ("-o", "table.h", "--effort", 0, "--n-jobs", 1)


@pytest.fixture
def run_compress(run):
    """Compress TABLE, in which -1 means no entry, to table.h."""
    np.save("table.npy", TABLE)
    return lambda *options: run("compress", "table.npy", "--missing", -1, *QUICK, *options)


def test_json_report_describes_the_table_and_the_header(run_compress):
    report = run_compress("--save", "table.model", "--json").json()
    assert [(axis["name"], axis["first"], axis["last"]) for axis in report["axes"]] == [
        ("axis_0", 0, 39),
        ("axis_1", 0, 29),
    ]
    assert (report["cells"], report["entries"], report["labels"]) == (1200, 1110, 3)
    assert (report["packed_table_bytes"], report["function"]) == (300, "table_predict")
    assert report["cost"]["flash_bytes"] == load("table.model").cost.flash_bytes
    assert report["bytes"] == report["cost"]["constant_bytes"]
    assert report["digest"] in Path("table.h").read_text()
    assert not report["interrupted"]


def test_text_report_names_axes_outputs_and_entries(run):
    Path("fan.csv").write_text("note,fan,heat,mode,t\na,0,1,eco,0.5\nb,1,0,max,0.5\nc,2,0,max,2\n")
    result = run("compress", "fan.csv", "-t", "fan", "-t", "heat", "--drop", "note", *QUICK)
    assert result.out.splitlines()[:4] == [
        "Read 3 entries in 4 cells.",
        "  Axis mode: 2 text values, 'eco' and 'max'. x[0] is its index.",
        "  Axis t: 2 values, 0.5 to 2.0. x[1] is its index.",
        "  Outputs fan and heat: 3 labels.",
    ]
    assert "A cell without an entry gives -1" in result.out


def test_report_gives_the_scales_that_the_header_defines(run):
    Path("fan.csv").write_text("x,force,gear,mode,gain\n0,-3.9,1,a,0.25\n1,0.5,2,b,1\n")
    arguments = ("compress", "fan.csv", "-t", "force", "-t", "gear", "-t", "mode", "-t", "gain")
    assert run(*arguments, *QUICK, "--json").json()["output_scales"] == [10, 1, None, 100]
    assert [line for line in run(*arguments, *QUICK).out.splitlines() if "scaled" in line] == [
        "Output force is scaled: its value function returns the value times 10.",
        "Output gain is scaled: its value function returns the value times 100.",
    ]
    assert "#define table_scale_force 10\n" in Path("table.h").read_text()


def test_report_says_that_flash_excludes_input_conversion(run_compress):
    expected = "excludes converting inputs with table_index_AXIS or table_predict_float"
    assert expected in run_compress().out


def test_name_is_the_prefix_in_the_header_and_the_self_test(run_compress, run, compile_c):
    report = run_compress("--name", "motor", "--self-test", "test.c", "--json").json()
    assert report["function"] == "motor_predict"
    assert "table_predict" not in Path("table.h").read_text()
    assert subprocess.run([compile_c('#include "test.c"\n', "self_test")]).returncode == 0
    assert run("verify", "table.h", "table.npy").code == 0


def test_verify_names_the_cell_of_a_deleted_row(run):
    Path("table.csv").write_text("x,action\n0.5,a\n1.5,b\n2.5,a\n")
    run("compress", "table.csv", *QUICK)
    Path("table.csv").write_text("x,action\n0.5,a\n2.5,a\n")
    result = run("verify", "table.h", "table.csv")
    assert result.code == 1
    assert result.out.splitlines() == [
        "The proof does not hold for this table: "
        "the header gives a label, and not -1, in 1 cell without an entry.",
        "  x=1.5 gets b, and has no entry.",
        "There is no other failure: 2 of 2 entries get an allowed label.",
    ]
    report = json.loads(run("verify", "table.h", "table.csv", "--json").out)
    assert report["listed_extra_cells"] == [{"values": {"x": 1.5}, "answer": "b"}]

    Path("table.csv").write_text("x,action\n0.5,a\n2.5,b\n")
    assert run("verify", "table.h", "table.csv").out.splitlines()[1:] == [
        "  x=2.5 gets a, and allows b.",
        "The header also gives a label, and not -1, in 1 cell without an entry.",
        "  x=1.5 gets b, and has no entry.",
    ]


def test_each_listed_limit_selects_a_header_as_good_as_listed(run_compress):
    lines = [line.split() for line in run_compress().out.splitlines() if "--max-instr" in line]
    assert len(lines) >= 2
    for flash, _, option, limit, *_ in lines:
        cost = run_compress(option, limit, "--json").json()["cost"]
        assert cost["instruction_count"] <= int(limit)
        assert cost["flash_bytes"] <= 1.05 * int(flash.replace(",", ""))


def test_impossible_limit_is_refused_with_one_that_fits(run_compress):
    result = run_compress("--max-instructions", 1)
    assert (result.code, Path("table.h").exists()) == (2, False)
    limit = result.err.split("--max-instructions")[-1].split(",")[0].strip()
    assert run_compress("--max-instructions", limit).code == 0


@pytest.mark.parametrize(("options", "has_label"), [((), False), (("--dont-care",), True)])
def test_dont_care_gives_labels_to_cells_without_an_entry(run_compress, options, has_label):
    result = run_compress("--save", "table.model", *options)
    assert ("may give any label" in result.out) == has_label
    assert (load("table.model").predict([[39, 0]])[0] is not None) == has_label


def test_repeated_state_needs_permissive(run):
    Path("table.csv").write_text("x,action\n0,a\n1,a\n1,b\n2,b\n")
    assert "--permissive" in run("compress", "table.csv", *QUICK).err
    assert run("compress", "table.csv", "--permissive", *QUICK, "--json").json()["entries"] == 3
    assert run("verify", "table.h", "table.csv").code == 0


def test_self_test_in_another_directory_compiles_and_passes(run_compress, compile_c):
    Path("checks").mkdir()
    assert run_compress("--self-test", "checks/test.c").code == 0
    program = compile_c('#include "checks/test.c"\n', "self_test")
    assert subprocess.run([program]).returncode == 0


def test_export_of_the_saved_model_reproduces_the_header(run_compress, run):
    run_compress("--save", "table.model")
    Path("copy").mkdir()
    assert run("export", "table.model", "-o", "copy/table.h").code == 0
    assert Path("copy/table.h").read_text() == Path("table.h").read_text()


@pytest.mark.parametrize(
    "arguments", [("-o", "table.onnx"), ("--encode", "table.npy", "-o", "rows.csv")]
)
def test_export_for_nets_points_to_the_bytes_objective(run_compress, run, arguments):
    run_compress("--save", "table.model")
    result = run("export", "table.model", *arguments)
    assert (result.code, "--objective bytes" in result.err) == (2, True)


@pytest.mark.filterwarnings("default:The search was interrupted")
def test_interrupt_writes_the_best_header_so_far(run_compress, run, monkeypatch):
    def interrupt(_tracker):
        raise KeyboardInterrupt

    monkeypatch.setattr(compressor.ProgramTracker, "verify_alternatives", interrupt)
    report = run_compress("--json").json()
    assert report["interrupted"]
    assert run("verify", "table.h", "table.npy").code == 0


@pytest.mark.parametrize("name", ["table.npy", "table.csv"])
def test_command_imports_no_classifier(run_in_subprocess, tmp_path, name):
    np.save(tmp_path / "table.npy", TABLE)
    pd.DataFrame({"x": [0.5, 1, 4], "y": list("aab")}).to_csv(tmp_path / "table.csv", index=False)
    setup = "import sys; sys.modules['sklearn'] = sys.modules['pleatnet.classifier'] = None"
    outputs = ("--save", "table.model", "--self-test", "test.c")
    result = run_in_subprocess(setup, "compress", name, "-o", "table.h", *outputs)
    assert result.code == 0, result.err


def test_demo_needs_no_file(run):
    report = run("compress", "--demo", *QUICK, "--json").json()
    assert (report["entries"], report["labels"]) == (160 * 160, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("two.npz -o t.h", "holds 'a' and 'b'"),
        ("cut.npy -o t.h", "damaged"),
        ("absent.npy -o t.h", "No such file"),
        ("two.npz -o t.c", "End -o in .h"),
        ("two.npz -o t.h --save two.npz", "also an input"),
        ("two.npz -o t.h --save other.h", "--save writes JSON"),
        ("two.npz -o t.h --save t.c --self-test t.c", "a path of its own"),
        ("two.npz -o t.h --self-test t.h", "End --self-test in .c"),
        ("absent.npy -o t.h --name 2x", "cannot begin a C identifier"),
        ("-o t.h", "--demo"),
        ("--demo -o t.h --seed -1", "--seed takes"),
        ("--demo -o t.h --n-jobs 0", "--n-jobs takes"),
        ("--demo -o t.h --effort -1", "--effort"),
        ("--demo -o t.h --max-instructions 0", "--max-instructions"),
        ("--demo -o t.h --layout wide", "--layout takes"),
    ],
)
def test_bad_input_gets_a_message_and_no_file(run, arguments, cause):
    np.savez("two.npz", a=TABLE, b=TABLE)
    np.save("cut.npy", TABLE)
    Path("cut.npy").write_bytes(Path("cut.npy").read_bytes()[:500])
    result = run("compress", *arguments.split())
    assert (result.code, Path("t.h").exists()) == (2, False)
    assert cause in result.err
