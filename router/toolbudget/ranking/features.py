"""Shortlist tools for a request, and describe each to the ranker."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, log1p

import numpy as np
from numpy.typing import NDArray

from toolbudget.ranking.encoders import TunedEncoder
from toolbudget.ranking.index import Index
from toolbudget.ranking.request import Request
from toolbudget.ranking.weights import Floats
from toolbudget.ranking.words import terms

Rows = NDArray[np.intp]
SHORTLIST = 40
_DENSE_WEIGHT, _KEYWORD_WEIGHT = 18.0, 1.6
_FLOOR = -14.0  # log-probabilities below this all mean "no"


@dataclass(frozen=True)
class Shortlist:
    rows: Rows
    features: Floats
    """A row for each tool. Changing the columns means fitting the ranker again."""
    turn: list[float]
    """Features of the turn as a whole."""
    vector: Floats
    """The whole request's."""


def shortlist(
    index: Index,
    request: Request,
    vectors: Floats,
    allowed: NDArray[np.bool_] | None = None,
    called: Sequence[int] = (),
    extra: Sequence[int] = (),
    size: int = SHORTLIST,
) -> Shortlist:
    """`called` are the rows of the tools that the history calls, oldest first; `extra` rows are always listed."""
    view_terms = _view_terms(request)
    views, has_context = len(view_terms), bool(request.context)
    # A row for each view, and then one for the conversation.
    keyword = index.texts.scores([*view_terms, list(dict.fromkeys(request.history_terms))])
    history_keyword, keyword = keyword[views], keyword[: len(vectors)]
    dense = _similarities(index, vectors)
    if allowed is not None:
        dense[:, ~allowed], keyword[:, ~allowed] = -2, 0
    logits = dense * _DENSE_WEIGHT
    logits[:views] += keyword[:views] * _KEYWORD_WEIGHT
    chances = np.exp(np.maximum(logits - logits.max(1, keepdims=True), 2 * _FLOOR))
    chances /= chances.sum(1, keepdims=True)
    rows = _pick_rows(chances, keyword[0], allowed, [*called, *extra], size)

    top_dense, top_keyword = dense.max(1, keepdims=True), keyword.max(1, keepdims=True)
    server_chance = np.bincount(index.server_of, chances[0] + chances[-1]) / 2
    dense, keyword, chances = dense[:, rows], keyword[:, rows], chances[:, rows]
    history = history_keyword[rows]
    log_chance = np.maximum(np.log(chances), _FLOOR) / 5
    by_view = np.array([dense, dense - top_dense, log_chance, np.log1p(keyword), keyword / (top_keyword + 0.3)])
    # Each tool is also judged on the view that suits it best, so that every step of a request gets its own winner.
    best = chances[:views].argmax(0)
    asking = [max(request.asking[start:end]) for start, end in request.views]
    likeliest_ask = max(range(views), key=lambda at: (min(request.asking[slice(*request.views[at])]), -at))
    tops = top_dense[:, 0].tolist()
    about_view = np.array([[one / 5 for one in asking], [log1p(len(one)) / 2 for one in view_terms], tops[:views]])
    turn = [tops[0], log1p(top_keyword[0, 0]), tops[-1] * has_context, log1p(len(view_terms[0])) / 2, log(views)]
    turn += [has_context, request.is_paste, request.is_foreign, max(asking) / 5]
    features = np.concatenate(
        [
            by_view[:, 0],
            by_view[:, best, np.arange(len(rows))],
            about_view[:, best],
            by_view[:3, likeliest_ask],
            by_view[:, :views].max(1),
            np.sqrt(chances[:views].sum(0, keepdims=True) / views),
            by_view[:3, -1] * has_context,
            [history / (history.max() + 0.3)],
            _company(index, rows, server_chance, called),
            _words(index, rows, view_terms[0]),
            index.traits[:, rows],
            np.array(turn)[:, None].repeat(len(rows), 1),
        ],
        dtype=np.float32,
    )
    return Shortlist(rows, features.T, turn, vectors[0])


def _view_terms(request: Request) -> list[list[int]]:
    by_clause = [terms(clause) for clause in request.clauses]
    found = [[term for clause in by_clause[start:end] for term in clause] for start, end in request.views]
    if request.is_foreign:  # tools may be described in the request's own language
        found[0] += terms(request.text)
    return [list(dict.fromkeys(one)) for one in found]


def _similarities(index: Index, vectors: Floats) -> Floats:
    dense = index.vectors.cosines(vectors)
    if not isinstance(index.encoder, TunedEncoder):
        # Each model has its own range of cosines, so standardise them to the one that the ranker learned.
        dense = (dense - dense.mean(1, keepdims=True)) / (dense.std(1, keepdims=True) + 1e-3) * 0.12 + 0.03
    return dense


def _pick_rows(
    chances: Floats, keyword: Floats, allowed: NDArray[np.bool_] | None, always: Sequence[int], size: int
) -> Rows:
    """The most promising rows, best first, with `always` among them."""
    promise = chances.max(0) + chances[0] + 0.002 * np.square(np.square(keyword / (keyword.max() + 1e-6)))
    if allowed is not None:
        promise[~allowed] = -1
    size = min(size, len(promise))
    rows = np.flatnonzero(promise >= max(0, np.partition(promise, -size)[-size]))
    rows = rows[np.argsort(-promise[rows], kind="stable")[:size]]
    return np.array(list(dict.fromkeys([*rows.tolist(), *always]))) if always else rows


def _company(index: Index, rows: Rows, server_chance: NDArray[np.floating], called: Sequence[int]) -> Floats:
    """How each tool stands to the likeliest one, and to those that the conversation has used."""
    server, own = index.server_of[rows], index.vectors[rows]
    features = np.zeros((7, len(rows)), np.float32)
    features[0] = np.vecdot(own, own[0])
    if called:
        features[1], features[2] = rows == called[-1], (rows[:, None] == called).any(1)
        features[3] = np.vecdot(own, index.vectors[called[-1]])
    if len(server_chance) > 1:
        features[4], features[5] = server_chance[server], server == server[0]
        if called:
            features[6] = (server[:, None] == index.server_of[list(called)]).any(1)
    return features


def _words(index: Index, rows: Rows, words: list[int]) -> tuple[Floats, ...]:
    """The request's words against each tool's name, examples and server."""
    name = index.names.scores([words])[0, rows]
    servers_named = np.minimum(index.servers.scores([words])[0] * 3, 1)
    named = servers_named[index.server_of[rows]]
    examples = np.log1p(index.examples.scores([words])[0, rows])
    return name, 3 * name / np.maximum(index.names.lengths[rows], 1), examples, named, servers_named.max() - named
