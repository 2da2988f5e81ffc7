"""The small networks that score named features. `training/routing` fits them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from toolbudget.ranking.weights import Floats, load_weights

Features = Mapping[str, Any]
"""By name, a number for each thing that is scored, or one number for all of them.

A network is stored with the names that it was fitted on, so any change to them means fitting it again.
"""


def as_table(features: Features, *shape: int) -> Floats:
    """The features along the last axis."""
    table = np.empty((len(features), *shape), np.float32)
    for at, values in enumerate(features.values()):
        table[at] = values
    return table.transpose(*range(1, table.ndim), 0)


def predict(name: str, table: Floats) -> Floats:
    """The logits of the network called `name`, with its outputs along the last axis."""
    weights = load_weights(name)
    # One product of a whole table is large enough to start BLAS's threads, which take milliseconds on a busy machine.
    # The tables of a batch are small, and are multiplied one at a time.
    times = np.vecmat if table.ndim == 2 else np.matmul
    hidden = np.maximum(times(table, weights["first"]) + weights["first_bias"], 0)
    hidden = np.maximum(times(hidden, weights["second"]) + weights["second_bias"], 0)
    return np.asarray(hidden @ weights["output"] + table @ weights["direct"] + weights["bias"])
