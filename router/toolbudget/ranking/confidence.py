"""What the scores, and the turn as a whole, say of how far a list of tools can be trusted."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from math import fsum, log, log1p, tanh

import numpy as np

from toolbudget.ranking.asking import cues
from toolbudget.ranking.features import Shortlist
from toolbudget.ranking.index import Index
from toolbudget.ranking.weights import Floats, load_weights

_EPSILON = 0.003
_BEST = 5


@dataclass(frozen=True)
class Confidence:
    top: float
    """The highest score for the request as it was read, before any other reading or count changed `scores`."""
    listed: Shortlist
    index: Index
    scores: Mapping[str, float]
    called: Collection[str] = ()
    is_mid_turn: bool = False

    @classmethod
    def of(cls, listed: Shortlist, index: Index, scores: Mapping[str, float]) -> "Confidence":
        return cls(max(scores.values()), listed, index, scores)

    def of_next_call(self, sent: float) -> float:
        """The chance that tools whose scores sum to `sent` hold the one that is called next."""
        return _predict("next_call", self.list_features(sent))

    def of_whole_turn(self, sent: float) -> float:
        """The chance that they hold all that the rest of the turn needs."""
        return _predict("whole_turn", self.list_features(sent))

    def is_sure_of_chat(self, text: str) -> float:
        """The chance that the turn needs no tool, or 0 if that is too low to act on. Only for the default encoder."""
        weights = load_weights("heads")
        chance = _predict("chat", self.chat_features(), fsum(weights["chat_cues"].take(cues(text)).tolist()))
        return chance if chance >= weights["chat_threshold"][0] else 0.0

    def nothing_fits(self) -> bool:
        return bool(_predict("no_fit", self.fit_features()) >= load_weights("heads")["no_fit_threshold"][0])

    def list_features(self, sent: float) -> list[float]:
        rest = max(sum(self.scores.values()) - sent, 0)
        return [log(sent + _EPSILON), log(rest + _EPSILON), self.is_mid_turn, *self.fit_features(), *self._breadth]

    @cached_property
    def _breadth(self) -> list[float]:
        """The same scores mean less among many tools, and where the best few are of several servers."""
        index, scores = self.index, self.scores
        best = nlargest(_BEST, (id for id in scores if id not in self.called), key=scores.__getitem__)
        rows = [index.row_of[id] for id in best]
        return [
            log(len(index.ids)),
            log(len(index.servers.bags)),
            log1p(len(self.called)),
            len(set(index.server_of[rows].tolist())),
            np.count_nonzero(index.examples.lengths[rows]) / _BEST,
            np.count_nonzero(index.links.is_written[rows]) / _BEST,
            log(sum(map(scores.__getitem__, best)) + _EPSILON),
        ]

    def fit_features(self) -> list[float]:
        return [self.top, log(self.top + _EPSILON), *self.listed.turn.values()]

    def chat_features(self) -> Floats:
        return np.concatenate([self.listed.vector, self.fit_features()], dtype=np.float32)


def _predict(head: str, features: Floats | list[float], odds: float = 0.0) -> float:
    weights = load_weights("heads")
    return 0.5 + 0.5 * tanh((odds + weights[head].dot(features) + weights[f"{head}_bias"].item()) / 2)
