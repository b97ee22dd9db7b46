from .estimator import PleatClassifier as PleatClassifier
from .explanation import TrainingSummary as TrainingSummary
from .pipeline import unwrap_pipeline as unwrap_pipeline
