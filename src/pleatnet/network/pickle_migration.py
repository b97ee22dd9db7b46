"""Loading the results of `patch` that version 0.3.0 pickled, whose attributes had other names.

The old module paths in those pickles are served by `network.foreign` and `network.importer`.
"""

from typing import Any

_RENAMED_ATTRIBUTES = {
    "given": "base",
    "labels_only": "requires_class_labels",
    "bare": "unpatched",
    "weights_folder": "weights_directory",
    "_rows": "_batch_size",
    "_maker": "_logit_producers",
}


class MigratedOnUnpickle:
    """A mixin that restores a pickled object's attributes under their current names."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[_RENAMED_ATTRIBUTES.get(name, name)] = value
