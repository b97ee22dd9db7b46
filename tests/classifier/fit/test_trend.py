import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.classifier.fit.trend import Trend


@pytest.mark.parametrize("options", [{}, {"projection": [1]}], ids=str)
@pytest.mark.parametrize("bands", [2, 4])
@pytest.mark.parametrize(("rows", "flipped"), [(200, 170), (200, 199), (200, 0), (40, 39)])
def test_single_flipped_label_does_not_change_trend(rows, flipped, bands, options):
    x = np.arange(rows, dtype=float)[:, None]
    rule = np.arange(rows) * bands // rows % 2 == 1
    y = rule.copy()
    y[flipped] ^= True
    clf = PleatClassifier(effort=0, **options).fit(x, y)
    head = clf.heads_[0]
    assert np.array_equal(clf.predict(x), y)
    assert np.array_equal(head.trend(head.score.forward(x)) > 0, rule)
    assert np.array_equal(clf.predict(x[:-1] + 0.25), rule[:-1])


def test_a_trend_follows_its_formula():
    trend = Trend(
        np.array([0.0, 10.0]), False, 2.0, negative_offset=1.0, positive_offset=0.5, bend=0.25
    )
    scores = np.array([-3.0, 1.0, 8.0, 11.0])
    uncompressed = np.array([-7.0, 2.5, 4.5, -3.0])
    np.testing.assert_allclose(trend(scores), 4 * np.arcsinh(uncompressed / 4))
    np.testing.assert_allclose(
        trend.compute_gains(scores), [2, 2, -2, -2] * trend(scores) / uncompressed
    )
