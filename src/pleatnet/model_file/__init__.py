"""Saving and loading models as JSON. docs/reference/files.md describes the format."""

from pleatnet.model_file.document import load, load_classifier, save
