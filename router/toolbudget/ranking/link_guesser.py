"""Guess which tools are called before and after a tool, from their names and parameters.

A tool is compared with a fixed number of others, so the time for a registry is linear in its size.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from toolbudget.ranking.matrix import Matrix, Rows
from toolbudget.ranking.network import Features, as_table, predict
from toolbudget.ranking.profile import Keys, Profiles, found_in, key_mask
from toolbudget.ranking.weights import Floats, sigmoid

_NEIGHBOURS = 96  # in the order of ids, which keeps a server's tools together
_READERS = 8  # for each of a tool's ids, the nearest reading tools with that noun, wherever they are
_NO_READERS = (-1, 1 << 62)  # at each end of the readers, so that a search past an end finds none


@lru_cache(maxsize=4)  # most changes to a registry keep its ids
def _sorted(ids: tuple[str, ...]) -> tuple[Rows, Rows]:
    """The rows in the order of their ids, and each row's place in that order."""
    in_order = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.intp)
    return in_order, np.argsort(in_order)


class LinkGuesser:
    def __init__(self, ids: Sequence[str], profiles: Profiles, vectors: Matrix, server_of: Rows) -> None:
        self._profiles, self._vectors, self._server_of = profiles, vectors, server_of
        self._in_order, self._position_of = _sorted(tuple(ids))
        slots, rows = np.nonzero(profiles.noun_starts * (profiles.traits["reads"] > 0.4))
        readers = profiles.noun_starts[slots, rows].astype(np.int64) << 32 | self._position_of[rows]
        self._readers = np.sort(np.append(readers, _NO_READERS))

    def guess(self, rows: Rows) -> tuple[Rows, Floats]:
        """For each tool its candidates, and for each of those the chances that it comes before and after."""
        others, is_real = self.candidates(rows)
        logits = predict("links", as_table(self.features(rows, others, is_real), *others.shape))
        return others, sigmoid(logits) * is_real[..., None]

    def candidates(self, rows: Rows) -> tuple[Rows, NDArray[np.bool_]]:
        """With which of them count: a tool is not its own candidate, and none counts twice."""
        size, place = len(self._position_of), self._position_of[rows, None]
        width = min(size, _NEIGHBOURS)
        places = np.clip(place - width // 2, 0, size - width) + np.arange(width)
        if size > width:
            wanted = self._profiles.id_starts[:, rows].T.astype(np.int64)
            at = self._readers.searchsorted(wanted << 32 | place)[..., None] + np.arange(_READERS) - _READERS // 2
            found = self._readers.take(at, mode="clip")
            readers = np.where(found >> 32 == wanted[..., None], found & 0xFFFFFFFF, place[..., None])
            places = np.sort(np.concatenate([places, readers.reshape(len(rows), -1)], axis=1))
        return self._in_order[places], (places != place) & (np.diff(places, prepend=-1) > 0)

    def affected_by(self, changed: Rows, before: Profiles) -> NDArray[np.bool_]:
        """For each tool, whether a changed one is among its candidates, or was while the profiles were `before`."""
        is_near = np.zeros(len(self._position_of), bool)
        for place in self._position_of[changed].tolist():
            is_near[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1] = True
        nouns = np.append(before.noun_starts[:, changed], self._profiles.noun_starts[:, changed])
        return np.asarray(is_near[self._position_of] | key_mask(nouns)[self._profiles.id_starts].any(0))

    def features(self, rows: Rows, others: Rows, is_real: NDArray[np.bool_]) -> Features:
        own, other = self._profiles[rows[:, None]], self._profiles[others]
        same_server = self._server_of[others] == self._server_of[rows, None]
        cosines = self._vectors.pairs(rows, others)
        nearness = (cosines - cosines.mean(1, keepdims=True)) / (cosines.std(1, keepdims=True) + 0.01)
        is_required = np.arange(len(own.id_nouns))[:, None, None] < own.traits["required_ids"]
        names_id = found_in(own.id_starts, other.noun_starts) & is_real
        takes_id = found_in(own.id_names, other.required_names)
        # A look-up names the thing, reads, and does not need the id itself.
        gives_id = (names_id & ~takes_id) * other.traits["reads"] * (1 + 3 * same_server)
        shared_nouns = found_in(own.nouns, other.nouns) & is_real
        shared_parameters = found_in(own.parameter_names, other.parameter_names) & is_real

        def count(keys: Keys, among: Keys) -> Floats:
            return np.asarray(found_in(keys, among).sum(0, np.float32))

        def share(matches: NDArray[np.generic]) -> Floats:
            """A match counts for less the more candidates have it."""
            return np.asarray((matches / (matches.sum(-1, np.float32, keepdims=True) + 0.5)).sum(0))

        return {
            "same_server": same_server,
            "server_share": same_server.mean(1, keepdims=True),
            "nearness": nearness,
            "nearness_below_best": nearness - np.where(is_real, nearness, -9).max(1, keepdims=True),
            "distance_in_order": np.log1p(
                np.minimum(np.abs(self._position_of[others] - self._position_of[rows, None]), 99)
            ),
            "names_own_id": names_id.any(0),
            "names_own_id_exactly": count(own.id_nouns, other.nouns),
            "ends_with_own_id": count(own.id_starts, other.noun_starts[:1]),
            "describes_own_id": count(own.id_nouns, other.description),
            "gives_required_id": share(gives_id * is_required),
            "gives_optional_id": share(gives_id * ~is_required),
            "requires_own_id": takes_id.sum(0),
            "names_required_parameter": count(own.required_nouns, other.nouns),
            "its_id_is_own_noun": count(other.id_starts, own.noun_starts),
            "its_id_is_own_last_noun": count(other.id_starts, own.noun_starts[:1]),
            "its_id_is_described": count(other.id_nouns, own.description),
            "its_parameter_is_own_noun": count(other.required_nouns, own.nouns),
            "same_ids": count(own.id_starts, other.id_starts),
            "shared_nouns": shared_nouns.sum(0),
            "shared_rare_nouns": share(shared_nouns),
            "same_last_noun": shared_nouns[0] & (own.nouns[0] == other.nouns[0]),
            "shared_parameters": shared_parameters.sum(0),
            "shared_rare_parameters": share(shared_parameters),
            "shared_rare_description": share(found_in(own.description, other.description) & is_real),
            "own_noun_in_its_description": count(own.nouns, other.description),
            "its_noun_in_own_description": count(other.nouns, own.description),
            "is_mentioned": count(other.name, own.mentions),
            "mentions_this": count(own.name, other.mentions),
            "own_nouns": (own.nouns > 0).sum(0),
            "its_nouns": (other.nouns > 0).sum(0),
            "its_ids": (other.id_nouns > 0).sum(0),
            **{f"own_{name}": values for name, values in own.traits.items()},
            **{f"its_{name}": values for name, values in other.traits.items()},
        }
