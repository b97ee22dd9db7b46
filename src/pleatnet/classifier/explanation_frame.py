"""Converting an explanation to a data frame with the caller's index and column names."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.classifier.explanation import Explanation

if TYPE_CHECKING:
    import pandas as pd

    from pleatnet.tables import Schema


def build_explanation_frame(
    explanation: Explanation,
    original_input: Any,
    classes: NDArray,
    names: list[str] | None,
    schema: Schema | None,
) -> pd.DataFrame:
    """Return the frame that `PleatClassifier.explain` describes.

    `original_input` supplies the index. With a `schema`, the shares of the inputs that encode one
    table column are summed.
    """
    import pandas as pd  # Imported lazily: fitting and predicting do not need it.

    shares = explanation.shares
    if schema is not None:
        used_columns = [column for column in schema.encoder.columns_ if column.output_names]
        starts = np.cumsum([0, *(len(column.output_names) for column in used_columns[:-1])])
        shares, names = (
            np.add.reduceat(shares, starts, axis=1),
            [column.name for column in used_columns],
        )
    columns = {
        "prediction": classes.take(explanation.codes),
        "exception": explanation.is_exception,
        "exception_row": pd.arrays.IntegerArray(explanation.source_row, explanation.source_row < 0),
        "trend": explanation.trend,
        "constant": explanation.constant,
    }
    for index, share in enumerate(shares.T):
        name = names[index] if names else f"x{index}"
        while name in columns:
            name += " share"
        columns[name] = share
    table = (
        original_input
        if isinstance(original_input, pd.DataFrame)
        else getattr(original_input, "frame", None)
    )
    return pd.DataFrame(columns, table.index if isinstance(table, pd.DataFrame) else None)
