"""Turn a shortlist's features into each tool's chance of being needed, and say how far to trust them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, tanh

import numpy as np

from toolbudget.ranking.features import Shortlist
from toolbudget.ranking.weights import Floats, load_weights, sigmoid

_TINY = 0.003


@dataclass(frozen=True)
class Ranking:
    """What the scores, and the turn as a whole, say of how far a list of tools can be trusted."""

    total: float
    top: float
    turn: list[float]
    vector: Floats

    @classmethod
    def of(cls, listed: Shortlist, scores: Sequence[float]) -> "Ranking":
        return cls(sum(scores), max(scores), listed.turn, listed.vector)

    def confidence_features(self, sent: float) -> list[float]:
        return [log(sent + _TINY), log(max(self.total - sent, 0) + _TINY), self.top, *self.turn]

    def confidence(self, sent: float) -> float:
        """The chance that tools whose scores sum to `sent` are all that the turn needs."""
        return _predict("confidence", self.confidence_features(sent))

    def chat_features(self) -> Floats:
        return np.concatenate([self.vector, [*self.turn, log(self.top + _TINY)]], dtype=np.float32)

    def chance_of_chat(self) -> float:
        """The chance that the turn needs no tool. It means something only with the default encoder."""
        return _predict("chat", self.chat_features())


def _predict(head: str, features: Floats | list[float]) -> float:
    weights = load_weights("heads")
    return 0.5 + 0.5 * tanh((weights[head].dot(features) + weights[f"{head}_bias"].item()) / 2)


def score(features: Floats, weights: dict[str, Floats] | None = None) -> Floats:
    weights = weights or load_weights("ranker")
    hidden = np.maximum(features @ weights["hidden"] + weights["hidden_bias"], 0)
    return sigmoid(hidden @ weights["output"] + features @ weights["direct"] + weights["bias"])
