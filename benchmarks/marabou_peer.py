"""Prove boxes with Marabou, for `benchmarks.radius`. Marabou has no build for Python 3.14.

Run as `$MARABOU_PYTHON marabou_peer.py NET.onnx BOXES.npz RESULT.npz`. BOXES holds `low`, `high`
and `labels`. RESULT gets the mask `proven`, and the `seconds` that excludes parsing the net.
"""

import sys
import time

import numpy as np
from maraboupy import Marabou

MAX_OUTPUT = 1e6


def prove_box(net, low, high, label, options):
    """Return whether no input between `low` and `high` has an output of the other label's sign."""
    for variable, lower, upper in zip(net.inputVars[0].ravel(), low, high, strict=True):
        net.setLowerBound(variable, lower)
        net.setUpperBound(variable, upper)
    output = net.outputVars[0].item()
    net.setLowerBound(output, -MAX_OUTPUT if label else 0)
    net.setUpperBound(output, 0 if label else MAX_OUTPUT)
    return net.solve(verbose=False, options=options)[0] == "unsat"


def main(net_path, boxes_path, result_path):
    net, options = Marabou.read_onnx(net_path), Marabou.createOptions(verbosity=0)
    arrays = np.load(boxes_path)
    boxes = list(zip(arrays["low"], arrays["high"], arrays["labels"], strict=True))
    start = time.perf_counter()
    proven = [prove_box(net, *box, options) for box in boxes]
    np.savez(result_path, seconds=time.perf_counter() - start, proven=proven)


if __name__ == "__main__":
    main(*sys.argv[1:])
