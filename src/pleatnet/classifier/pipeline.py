"""Converting a pipeline of a `TableEncoder` and a `PleatClassifier` to one model."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from pleatnet.classifier.estimator import PleatClassifier
from pleatnet.errors import PleatnetError, format_list


def unwrap_pipeline(model: Any) -> Any:
    """Return a pipeline's `PleatClassifier` with its encoder attached, or any other model as is."""
    if not hasattr(model, "steps"):
        return model
    from sklearn.pipeline import Pipeline  # Lazy, because it imports scipy.stats.

    if not isinstance(model, Pipeline) or not isinstance(model[-1], PleatClassifier):
        return model
    *steps, clf = (step for _, step in model.steps if step not in (None, "passthrough"))
    check_is_fitted(clf)
    if not steps:
        return clf
    from pleatnet.tables import Schema, TableEncoder  # Lazy, because it imports pandas.

    if len(steps) > 1 or not isinstance(steps[0], TableEncoder):
        raise PleatnetError(
            f"This pipeline runs {format_list([type(step).__name__ for step in steps])} before the "
            "classifier, and a model can carry only one TableEncoder. The net needs no scaling, "
            "so leave other steps out; or pass the last step, and rows as that step sees them."
        )
    return clf.with_schema(Schema("", steps[0], steps[0].feature_names_in_.tolist()))
