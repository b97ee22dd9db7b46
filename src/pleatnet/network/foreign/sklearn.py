"""The host class that results pickled by version 0.3.0 refer to."""

from pleatnet.network import importers

SklearnHost = importers.SklearnHost
