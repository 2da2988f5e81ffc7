"""Keep near-identical tools from filling a list."""

import numpy as np

from toolbudget.ranking.features import Rows
from toolbudget.ranking.weights import Floats

_NEAR_IDENTICAL = 0.9
_COPIES = 2  # two, since the user may have meant the other server's
_PENALTY = 0.05
_LOOKED_AT = 24


def demote_copies(vectors: Floats, rows: Rows, scores: Floats) -> Floats:
    """`scores`, lowered for each tool that has enough near-identical ones above it."""
    top = np.argsort(-scores, kind="stable")[:_LOOKED_AT]
    own = vectors[rows[top]]
    copies_above = np.tril(own @ own.T > _NEAR_IDENTICAL, -1).sum(1)
    if copies_above.max() < _COPIES:
        return scores
    alike = (vectors[rows] @ own.T > _NEAR_IDENTICAL) & (
        (scores[top] > scores[:, None]) | ((scores[top] == scores[:, None]) & (top < np.arange(len(rows))[:, None]))
    )
    lowered: Floats = np.where(alike.sum(1) >= _COPIES, scores * np.float32(_PENALTY), scores)
    return lowered
