"""Every combination of options gives a net that plain numpy confirms, or names a remedy."""

from itertools import product

import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.errors import PleatnetError, RadiusError

pytestmark = pytest.mark.filterwarnings("ignore::pleatnet.errors.RadiusWarning")

WIDTHS, PRECISIONS = (2, 8, None), ("float64", "float32", "int32")
EXTRAS = [
    {},
    {"tolerance": 0.1},
    {"radius": 0.3},
    {"radius": 0.3, "tolerance": 0.1},
    {"objective": "accuracy"},
    {"objective": "accuracy", "radius": 0.3},
    {"objective": "accuracy", "tolerance": 0.1},
    {"method": "paper"},
    {"method": "paper", "radius": 0.3},
    {"method": "paper", "tolerance": 0.1},
    {"method": "paper", "objective": "accuracy"},
    {"projection": [4001, 307, 11]},
]


def build_table(classes, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = np.unique(rng.integers(0, 200, (rows, 3)), axis=0).astype(float)
    return X, np.digitize(
        X[:, 0] + rng.normal(0, 50, len(X)), np.linspace(0, 200, classes + 1)[1:-1]
    )


def find_misclassified(clf, X, y, plain_output):
    """Return a mask of the rows that `predict`, or any net's layers, misclassify."""
    is_misclassified, outputs = clf.predict(X) != y, [plain_output(net, X) for net in clf.networks_]
    if outputs[0].ndim > 1:
        return is_misclassified | (outputs[0].argmax(axis=1) != y)
    for code, output in enumerate(outputs, len(outputs) == 1):
        is_misclassified |= (output > 0) != (y == code)
    return is_misclassified


def expects_radius_error(classes, width, extra):
    """Boxes that overlap along the score need the bumps of an unlimited width, or a tolerance."""
    if "radius" not in extra:
        return False
    if "method" in extra:
        return True
    tolerance_suffices = "tolerance" in extra and classes == 2
    return width is not None and not tolerance_suffices


@pytest.mark.parametrize("extra", EXTRAS, ids=str)
@pytest.mark.parametrize("classes", [2, 3])
def test_options_give_exact_net_or_error_with_remedy(classes, extra, plain_output):
    X, y = build_table(classes)
    corners = extra.get("radius", 0) * np.array(list(product([-1, 1], repeat=3)))
    for width, precision in product(WIDTHS, PRECISIONS):
        clf = PleatClassifier(max_width=width, precision=precision, effort=0, **extra)
        has_fixed_direction = "method" in extra or "projection" in extra
        is_conflicting = ("objective" in extra and has_fixed_direction) or (
            "radius" in extra and precision == "int32"
        )
        if is_conflicting:
            with pytest.raises(PleatnetError, match="drop"):
                clf.fit(X, y)
            continue
        if expects_radius_error(classes, width, extra):
            with pytest.raises(RadiusError, match="`tolerance`"):
                clf.fit(X, y)
            continue
        clf.fit(X, y)
        is_misclassified = np.any(
            [find_misclassified(clf, X + step, y, plain_output) for step in corners], axis=0
        )
        assert is_misclassified.sum() <= extra.get("tolerance", 0) * len(y)
        assert max(net.width for net in clf.networks_) <= (width or np.inf)
        assert {certificate.precision for certificate in clf.certificates_} == {precision}
        assert clf.verify(X, y).holds


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("classes", "rows", "effort"), [(2, 80, 0.05), (2, 600, 0), (3, 200, 0)])
def test_a_wider_limit_gives_no_larger_net(classes, rows, effort, precision):
    X, y = build_table(classes, rows)
    models = (PleatClassifier(max_width=w, precision=precision, effort=effort) for w in WIDTHS)
    sizes = [sum(net.size for net in clf.fit(X, y).networks_) for clf in models]
    assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize(
    "direction_options", [{"method": "paper"}, {"projection": [1, 2, 3]}], ids=str
)
@pytest.mark.parametrize("objective", ["accuracy", "bytes"])
def test_objective_with_fixed_direction_is_rejected(objective, direction_options):
    with pytest.raises(PleatnetError, match=f"`objective='{objective}'` chooses the score"):
        PleatClassifier(objective=objective, **direction_options).fit(*build_table(2))


@pytest.mark.parametrize("objective", ["size", "accuracy"])
def test_numpy_scalars_give_the_same_net(objective):
    X, y = build_table(2)
    python_values = {
        "effort": 0.03125,
        "tolerance": 0.0625,
        "max_width": 4,
        "random_state": 1,
        "n_jobs": 1,
    }
    python_values |= {"objective": objective, "radius": 0.0, "precision": "float64"}
    scalars = {name: np.array(value)[()] for name, value in python_values.items()}
    scalars["effort"] = np.float32(python_values["effort"])
    expected, actual = (
        PleatClassifier(**parameters).fit(X, y) for parameters in (python_values, scalars)
    )
    assert expected.network_.forward(X).tolist() == actual.network_.forward(X).tolist()
