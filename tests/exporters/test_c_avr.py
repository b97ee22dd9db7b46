"""Headers on a simulated ATmega328P, where int has 16 bits and flash is not addressed as RAM."""

import numpy as np
import pytest

from pleatnet import export

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-Wconversion", "-Wshadow")
CPP = ("-xc++", "-std=gnu++11", "-Wall", "-Wextra", "-Werror")


def build_source(chip, clf, body="return model_predict(x);", input_type="model_real"):
    header = export(clf, chip.directory / "model.h").path.read_text()
    linkage = '#ifdef __cplusplus\nextern "C"\n#endif\n'
    return f"{header}{linkage}int predict(const {input_type} *x) {{ {body} }}\n"


@pytest.mark.parametrize(("name", "flags"), [("noisy", STRICT), ("rings", CPP), ("wide", STRICT)])
def test_float32_keeps_its_labels_with_no_constant_in_ram(fitted, name, flags, chip):
    case = fitted(name, "float32")
    source = build_source(chip, case.clf)
    answers, _ = chip.run_rows(source, np.vstack([case.X, case.new, case.X[:1] * np.nan]), *flags)
    assert np.array_equal(case.clf.classes_[answers[:-1]], [*case.y, *case.new_labels])
    assert answers[-1] == -1
    assert chip.measure_footprint(source, *flags).ram == 0


@pytest.mark.parametrize(
    ("attribute", "in_ram"), [("", True), ("__attribute__((progmem, used))", False)]
)
def test_flash_macro_overrides_the_storage(fitted, attribute, in_ram, chip):
    case = fitted("paper", "float32")
    source, flags = build_source(chip, case.clf), ("-std=gnu99", f"-DPLEATNET_FLASH={attribute}")
    assert np.array_equal(case.clf.classes_[chip.run_rows(source, case.X, *flags)[0]], case.y)
    assert (chip.measure_footprint(source, *flags).ram > 0) == in_ram


def test_labels_can_be_read_from_flash(fitted, chip):
    case = fitted("paper", "float32")
    body = "char text[model_label_size]; return model_copy_label(model_predict(x), text)[1];"
    source = build_source(chip, case.clf, body)
    assert list(map(chr, chip.run_rows(source, case.X, *STRICT)[0])) == [
        label[1] for label in case.y
    ]
    assert chip.measure_footprint(source, *STRICT).ram == 0


@pytest.mark.parametrize(
    ("precision", "flag", "message"),
    [
        ("float64", "-Os", "needs_64_bit_double"),
        ("float32", "-funsafe-math-optimizations", "needs_fno_fast_math"),
        ("float32", "-mint8", "remove -mint8"),
    ],
)
def test_targets_that_void_the_proof_are_refused(fitted, precision, flag, message, chip):
    with pytest.raises(RuntimeError, match=message):
        chip.measure_footprint(build_source(chip, fitted("paper", precision).clf), "-std=c99", flag)
