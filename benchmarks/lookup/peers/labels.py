"""Choosing one label from each allowed set, for the peers."""

import numpy as np


def choose_frequent_labels(allowed, set_indices):
    """Return each entry's most frequently allowed label, as dtControl's MaxFreq does."""
    sets, inverse, counts = np.unique(set_indices, return_inverse=True, return_counts=True)
    return (allowed[sets] * (counts @ allowed[sets])).argmax(axis=1)[inverse]
