"""Writing an array of labels, numbered from 0, in each format that `read_lookup_table` reads."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

AXIS_STEP = 0.25


def list_states(grid):
    """Return the indices of each cell of `grid` in row-major order, shaped (cells, axes)."""
    return np.indices(grid.shape).reshape(grid.ndim, -1).T


def build_long_frame(grid):
    """Return a row for each cell, with a float for each axis and the label as text."""
    frame = pd.DataFrame(list_states(grid) * AXIS_STEP).add_prefix("x")
    return frame.assign(action=np.strings.add("action_", grid.ravel().astype(str)))


def build_allowed_arrays(grid):
    """Return the arguments of `from_allowed`, in which a cell also allows the next label."""
    differences = np.arange(grid.max() + 2) - grid.reshape(-1, 1)
    return {"states": list_states(grid), "allowed": (differences == 0) | (differences == 1)}


def build_two_way_frame(grid):
    """Return `grid` with its last axis as the columns, and all its other axes as the rows."""
    return pd.DataFrame(grid.reshape(-1, grid.shape[-1])).rename_axis("row\\column")


def write_scots(grid, path):
    """Write a controller in which a cell also allows the next label."""
    input_count = grid.max() + 2
    rows = (
        f"{state} {label} {label + 1} \n" for state, label in enumerate(grid.ravel("F").tolist())
    )
    Path(path).write_text(
        "#SCOTS:v0.2\n#TYPE:STATICCONTROLLER\n"
        + _format_scots_grid(grid.shape)
        + _format_scots_grid([input_count])
        + f"#TYPE:WINNINGDOMAIN\n#MATRIX:DATA\n#BEGIN:{grid.size} {input_count}\n"
        + "".join(rows)
        + "#END\n"
    )


def _format_scots_grid(shape):
    vectors = {
        "ETA": [AXIS_STEP] * len(shape),
        "LOWER_LEFT": [0] * len(shape),
        "UPPER_RIGHT": [(size - 1) * AXIS_STEP for size in shape],
    }
    lines = ["#TYPE:UNIFORMGRID", "#MEMBER:DIM", len(shape)]
    for name, values in vectors.items():
        lines += [f"#VECTOR:{name}", f"#BEGIN:{len(shape)}", *values, "#END"]
    return "".join(f"{line}\n" for line in lines)


def write_dtcontrol(grid, path):
    rows = build_long_frame(grid).assign(action=grid.ravel()).to_csv(header=False, index=False)
    Path(path).write_text(f"#NON-PERMISSIVE\n#BEGIN {grid.ndim} 1\n{rows}")


def write_prism(grid, path):
    """Write a strategy that gives its states by index, and the states file beside it."""
    choices = (f"{index}=action_{label}\n" for index, label in enumerate(grid.ravel().tolist()))
    Path(path).write_text("".join(choices))
    names = ",".join(f"x{axis}" for axis in range(grid.ndim))
    states = (
        f"{index}:({','.join(map(str, state))})\n"
        for index, state in enumerate(list_states(grid).tolist())
    )
    Path(path).with_suffix(".sta").write_text(f"({names})\n{''.join(states)}")


def write_storm(grid, path):
    records = [
        {
            "c": [{"index": label, "labels": [f"action_{label}"], "prob": 1.0}],
            "s": {f"x{axis}": value for axis, value in enumerate(state)},
        }
        for state, label in zip(list_states(grid).tolist(), grid.ravel().tolist(), strict=True)
    ]
    Path(path).write_text(json.dumps(records))
