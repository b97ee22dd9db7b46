"""The dial's counts, against nets that are really built."""

import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.demos import load_demo
from pleatnet.explorer.dial import Dial


@pytest.mark.parametrize(("name", "noise"), [("moons", 0.1), ("circles", 0), ("spirals", 0)])
def test_every_depth_that_the_dial_quotes_can_be_built(name, noise):
    demo = load_demo(name, 60, noise)
    dial = Dial(demo.X, np.unique(demo.y, return_inverse=True)[1])
    counts = dict(zip(dial.angles, dial.counts, strict=True))
    assert counts[dial.best][0] == min(count[0] for count in dial.counts if count)
    for angle in filter(counts.get, [*range(0, 180, 15), 33, dial.best]):
        paper, pleated = (
            PleatClassifier(method=method, projection=dial.compute_direction(angle)).fit(
                demo.X, demo.y
            )
            for method in ("paper", "pleat")
        )
        assert counts[angle] == [paper.alternations_, paper.network_.depth, pleated.network_.depth]
