import platform
import re
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest

from pleatnet import Network, PleatClassifier, export
from pleatnet.errors import PleatnetError

FUSED = ("-O3", "-march=native", "-ffp-contract=fast")
X87 = ("-mfpmath=387",) if platform.machine() == "x86_64" else ()


def run_program(program):
    return subprocess.run([program], capture_output=True, check=True).stdout


@pytest.mark.parametrize("flags", [("-O0",), FUSED], ids=["O0", "O3-fused"])
def test_keeps_certified_labels_and_agrees_on_new_rows(case, flags, load_c, tmp_path):
    export(case.clf, tmp_path / "model.h")
    predict, classes = load_c(*flags), case.clf.classes_
    assert np.array_equal(classes[predict(case.X)][case.certified], case.y[case.certified])
    assert np.array_equal(classes[predict(case.new)], case.new_labels)

    n_inputs = case.X.shape[1]
    for unusable in (np.nan, np.inf, -np.inf):
        rows = np.where(np.eye(n_inputs), unusable, case.X[0]).astype(case.X.dtype)
        assert predict(rows).tolist() == [-1] * n_inputs


def test_refuses_nan_in_an_input_that_has_no_weight(load_c, tmp_path):
    clf = PleatClassifier(projection=[1.0, 0.0]).fit([[0, 5], [1, 5]], [0, 1])
    export(clf, tmp_path / "model.h")
    assert load_c(*FUSED)(np.array([[1, 5], [1, np.nan], [1, np.inf]])).tolist() == [1, -1, -1]


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(("name", "flags"), [("deep", ()), ("wide", ()), ("deep", X87)])
def test_numbers_compile_to_the_stored_bits(fitted, name, flags, precision, compile_c, tmp_path):
    clf = fitted(name, precision).clf
    head, exported = clf.heads_[0], export(clf, tmp_path / "m.h")
    arrays = re.findall(r"static const (?:double|float) (\w+)\[", exported.path.read_text())
    arrays = [array for array in arrays if "_chunk_" not in array]  # Only AVR declares chunks.
    dumps = "".join(f"fwrite({array}, sizeof {array}, 1, stdout);" for array in arrays)
    source = f'#include <stdio.h>\n#include "m.h"\nint main(void) {{ {dumps} }}\n'
    stored = [*map(np.column_stack, head.score.layers), np.append(*head.score.output), head.cuts]

    compiled = run_program(compile_c(source, "dump", *flags))
    assert np.array_equal(np.frombuffer(compiled, precision), np.concatenate(stored, axis=None))
    assert (exported.weight_bytes, exported.file_bytes) == (
        len(compiled),
        exported.path.stat().st_size,
    )


@pytest.mark.parametrize("language", ["c99", "c++11", "c++20"])
def test_user_text_is_escaped_and_headers_can_be_included_together(
    fitted, language, compile_c, tmp_path
):
    clf = fitted("awkward").clf
    export(clf, tmp_path / "home.dest.h")
    export(fitted("curved", "float32").clf, tmp_path / "float.h")
    export(fitted("no_cut").clf, tmp_path / "3 unused.h")
    source = """
        #include <stdio.h>
        #include "home.dest.h"
        #include "float.h"
        #include "3 unused.h"
        #include "home.dest.h"
        int main(void) {
            const float x[float_n_inputs] = {0, 1};
            for (int k = -1; k < home_dest_n_classes; k++) printf("%s|", home_dest_label(k));
            printf("%d %d|", home_dest_x_home_dest_1, home_dest_x_float);
            printf("%s", float_labels[float_predict(x)]);
        }
    """
    output = run_program(compile_c(source, "labels", "-O2", language=language)).decode()
    assert output.split("|") == ["", *clf.classes_, "2 3", "0"]


def test_header_stands_alone_without_writable_data(fitted, compile_c, tmp_path):
    text = export(fitted("rings").clf, tmp_path / "m.h").path.read_text()
    source = text + "int predict(const double *x) { return m_predict(x); }\n"
    object_path = compile_c(
        source, "m.o", "-c", "-ffreestanding", "-fno-pic", "-fno-stack-protector"
    )
    symbols = subprocess.run(
        ["nm", "-P", object_path], capture_output=True, text=True, check=True
    ).stdout
    assert {line.split()[1].lower() for line in symbols.splitlines()} == {"r", "t"}


def test_two_models_of_one_name_do_not_compile(fitted, compile_c, tmp_path):
    first = export(fitted("paper").clf, tmp_path / "分類.h")
    second = export(fitted("noisy").clf, tmp_path / "予測.h")
    assert first.function == second.function == "model_predict"
    with pytest.raises(RuntimeError, match="redefinition"):
        compile_c('#include "分類.h"\n#include "予測.h"\n', "both.o", "-c")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-Ofast", "does not cover -ffast-math"),
        ("-ffinite-math-only", "does not cover -ffast-math"),
        ("-funsafe-math-optimizations", "needs_fno_fast_math"),
        ("-fassociative-math -fno-signed-zeros -fno-trapping-math", "needs_fno_fast_math"),
        ("-fsingle-precision-constant", "needs_fno_single_precision_constant"),
    ],
)
def test_flags_that_void_the_proof_are_refused(fitted, flags, message, load_c, tmp_path):
    export(fitted("paper").clf, tmp_path / "model.h")
    with pytest.raises(RuntimeError, match=message):
        load_c(*flags.split())


def test_flags_that_keep_the_proof_are_allowed(fitted, load_c, tmp_path):
    case = fitted("noisy", "float32")
    export(case.clf, tmp_path / "model.h")
    predict = load_c("-Ofast", "-fno-fast-math", "-fsingle-precision-constant", "-fno-signed-zeros")
    assert np.array_equal(case.clf.classes_[predict(case.X)], case.y)
    assert predict(case.X[:1] * np.nan).tolist() == [-1]


@pytest.mark.skipif(not shutil.which("clang"), reason="clang is absent")
@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "armv7m-none-eabi"])
def test_clang_cannot_reorder_the_sums(fitted, target, tmp_path):
    export(fitted("curved").clf, tmp_path / "m.h")
    source = '#include "m.h"\nint predict(const double *x) { return m_predict(x); }'
    flags = [f"--target={target}", f"-I{tmp_path}", "-ffreestanding", "-Wall", "-Werror", "-O2"]
    command = [
        "clang",
        "-xc",
        *flags,
        "-funsafe-math-optimizations",
        "-S",
        "-emit-llvm",
        "-o-",
        "-",
    ]
    code = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    assert re.search("fadd|fmuladd", code)
    assert not re.search("(fadd|call) (reassoc|fast)", code)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_bare_net_runs_every_layer(n_outputs, precision, load_c, tmp_path):
    rng = np.random.default_rng(0)
    widths = [30, 40, 40, 6, 6, 6, 6, n_outputs]
    layers = [
        (rng.normal(size=(out, into)) * (rng.random((out, into)) < 4 / into), rng.random(out))
        for into, out in pairwise(widths)
    ]
    layers[0][0][:, 7] = 0
    *hidden, output = [(w.astype(precision), b.astype(precision)) for w, b in layers]
    X = rng.normal(size=(300, 30)).astype(precision)
    centre = np.median(Network(hidden, output).forward(X), axis=0)
    net = Network(hidden, (output[0], output[1] - centre))
    weight_bytes = export(net, tmp_path / "model.h").weight_bytes

    predict = load_c("-O2")
    assert np.array_equal(predict(X), net.answers(X))
    assert len(set(predict(X))) == max(2, n_outputs)
    assert weight_bytes < net.n_parameters * X.itemsize / 2
    X[0, 7] = np.nan
    assert predict(X[:1]).tolist() == [-1]


def test_name_option(fitted, tmp_path):
    clf = fitted("paper").clf
    assert "int risk_predict(" in export(clf, tmp_path / "a.h", name="risk").path.read_text()
    with pytest.raises(PleatnetError, match="such as 'my_model'"):
        export(clf, tmp_path / "b.h", name="my model")
    assert not (tmp_path / "b.h").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"max_width": None, "precision": "float32"},
        {"max_width": 8},
        {"max_width": None, "radius": 0.002, "precision": "float32"},
    ],
    ids=["free width", "chained blocks", "radius"],
)
def test_wide_tails_bumps_and_boxes(options, load_c, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((400, 3)).astype(np.float32).astype(float)
    y = X.sum(axis=1) + rng.normal(0, 0.3, len(X)) > 1.5
    clf = PleatClassifier(effort=0, **options).fit(X, y)
    assert (clf.heads_[0].score if "radius" in options else clf.network_).width > 2
    export(clf, tmp_path / "model.h")
    corners = X + 0.99 * options.get("radius", 0) * rng.choice([-1, 1], X.shape)
    predict = load_c("-O2")
    for rows in (X, corners):
        assert np.array_equal(predict(rows.astype(clf.network_.precision)), y)
