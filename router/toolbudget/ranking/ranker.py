"""Turn a shortlist's features into each tool's chance of being needed, and say how far to trust them."""

from dataclasses import dataclass

import numpy as np

from toolbudget.ranking.features import Rows, Shortlist
from toolbudget.ranking.weights import Floats, load_weights, sigmoid


@dataclass(frozen=True)
class Ranking:
    rows: Rows
    """Best first."""
    scores: Floats
    turn: Floats
    """What the shortlist says of the turn as a whole."""
    vector: Floats

    def confidence_features(self, sent: Floats) -> Floats:
        """For each of several lists, given as the sum of its tools' scores."""
        rest = np.maximum(self.scores.sum() - sent, 0)
        features = np.empty((len(sent), 3 + len(self.turn)), np.float32)
        features[:, 0], features[:, 1] = np.log(sent + 0.003), np.log(rest + 0.003)
        features[:, 2:] = self.scores.max(), *self.turn
        return features

    def confidence(self, sent: Floats) -> Floats:
        """The chance that such a list holds all that the turn needs."""
        weights = load_weights("heads")
        return sigmoid(self.confidence_features(sent) @ weights["confidence"] + weights["confidence_bias"])

    def chat_features(self) -> Floats:
        return np.concatenate([self.vector, self.turn, [np.log(self.scores.max() + 0.003)]], dtype=np.float32)

    def chance_of_chat(self) -> float:
        """The chance that the turn needs no tool. It means something only with the default encoder."""
        weights = load_weights("heads")
        return float(sigmoid(self.chat_features() @ weights["chat"] + weights["chat_bias"])[0])


def score(features: Floats, weights: dict[str, Floats] | None = None) -> Floats:
    weights = weights or load_weights("ranker")
    hidden = np.maximum(features @ weights["hidden"] + weights["hidden_bias"], 0)
    return sigmoid(hidden @ weights["output"] + features @ weights["direct"] + weights["bias"])


def order(listed: Shortlist, scores: Floats) -> Ranking:
    best_first = np.argsort(-scores, kind="stable")
    return Ranking(listed.rows[best_first], scores[best_first], listed.turn, listed.vector)
