"""Score tools in two passes: how much the request wants each, and then which the run so far makes likely next."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from cachetools import LRUCache

from toolbudget.providers.parts import Message
from toolbudget.ranking.candidates import RequestScores
from toolbudget.ranking.encoders import Encoder
from toolbudget.ranking.features import SHORTLIST, shortlist, similarities
from toolbudget.ranking.index import Index
from toolbudget.ranking.network import Features, as_table, predict
from toolbudget.ranking.query import ParsedQuery, parse_query
from toolbudget.ranking.step_features import StepCandidates
from toolbudget.ranking.weights import Floats, sigmoid
from toolbudget.turns import out_of_turn

T = TypeVar("T")
_NARRATION_WORDS = 28
# Every step of a turn asks about the same request, and later turns ask about it again. Keys are hashes of the text,
# which may be a long paste.
_recent: LRUCache[Hashable, Any] = LRUCache(768)
_lock = threading.Lock()


def score_request(
    index: Index,
    query: str,
    history: Sequence[Message] = (),
    called: Sequence[int] = (),
    extra: Sequence[int] = (),
    size: int = SHORTLIST,
) -> RequestScores:
    """`history` and `called` are what came before the request. `extra` rows are scored however poorly they match."""

    def work() -> RequestScores:
        request = parse_query(query, history)
        listed, features = shortlist(index, request, embed(index.encoder, request), called, extra, size)
        return RequestScores(request, listed, _chances("request", features, len(listed.rows)))

    said = tuple((message.role, message.text, *message.calls) for message in history)
    return _remembered((index.identity, hash((query, said)), tuple(called), tuple(extra), size), work)


def match_narration(index: Index, narration: str) -> Floats | None:
    """Each tool's cosine to the end of what the agent last said, which is where it tells its plan."""
    if not (words := narration[-400:].split()[-_NARRATION_WORDS:]):
        return None
    cosines: Floats = similarities(index, embed(index.encoder, parse_query(" ".join(words)))[:1])[0]
    return cosines


def score_step(step: StepCandidates) -> Floats:
    """For each of its rows, the chance that the rest of the turn needs it. The very next call counts most."""
    return _chances("step", step.features(), len(step.rows))


def embed(encoder: Encoder, request: ParsedQuery) -> Floats:
    def key(of: ParsedQuery) -> Hashable:
        return encoder.key, hash((of.text, of.context))

    vectors = _remembered(key(request), lambda: out_of_turn(lambda: encoder.embed_request(request)))
    if request.context:  # as an earlier request, it will be read alone
        _remembered(key(replace(request, context=())), lambda: vectors[:-1])
    return vectors


def _chances(network: str, features: Features, size: int) -> Floats:
    return sigmoid(predict(network, as_table(features, size))[:, 0])


def _remembered(key: Hashable, work: Callable[[], T]) -> T:
    with _lock:
        known: T | None = _recent.get(key)
    if known is None:
        known = work()
        with _lock:
            _recent[key] = known
    return known
