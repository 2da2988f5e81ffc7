"""Shortlist tools for a request, and describe each to the ranker."""

from collections.abc import Sequence
from dataclasses import dataclass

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
_EXCLUDED = -1e4
_FLOOR = -14.0  # log-probabilities below this all mean "no"


@dataclass(frozen=True)
class Shortlist:
    rows: Rows
    features: Floats
    """A row for each tool, a column for each of `FEATURES`."""
    vector: Floats
    """The whole request's."""


FEATURES = (
    *("dense", "dense_gap", "keyword", "keyword_share", "chance", "name_match", "name_share", "example_match"),
    *("part_chance", "part_dense", "part_dense_gap", "part_keyword", "part_keyword_share", "part_asking"),
    *("part_size", "part_best", "mean_part_chance", "best_dense_gap", "best_keyword_share"),
    *("context_dense", "context_gap", "context_chance", "history_keyword", "server_in_use", "just_called", "called"),
    *("server_named", "server_chance", "has_examples", "stuffing", "text_length", "name_length"),
    *("top_dense", "top_keyword", "top_context", "terms", "clauses", "is_paste", "is_foreign", "has_context"),
    "other_server_named",
)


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
    views = len(request.views)
    clause_terms = [terms(clause) for clause in request.clauses]
    own_terms = terms(request.text) if request.is_foreign else []
    all_terms = list(dict.fromkeys(term for clause in (*clause_terms, own_terms) for term in clause))
    view_terms = [all_terms] + [list({t for one in clause_terms[a:b] for t in one}) for a, b in request.views[1:]]
    keyword = index.texts.scores([*view_terms, list(set(request.history_terms))])
    keyword, history_keyword = keyword[:views], keyword[views]
    dense = _similarities(index, vectors)
    logits = dense * _DENSE_WEIGHT
    logits[:views] += keyword * _KEYWORD_WEIGHT
    if allowed is not None:
        logits[:, ~allowed] = _EXCLUDED
        dense[:, ~allowed] = -1
        keyword[:, ~allowed] = 0
    logits -= logits.max(1, keepdims=True)
    chances = np.exp(np.maximum(logits, -30))
    totals = chances.sum(1, keepdims=True)
    chances /= totals
    rows = _pick_rows(chances, keyword[0], allowed, [*called, *extra], size)

    top_dense, top_keyword = dense.max(1, keepdims=True), keyword.max(1, keepdims=True)
    server_chance = np.bincount(index.server_of, chances[0] + chances[-1]) / 2
    dense, keyword, chances = dense[:, rows], keyword[:, rows], chances[:, rows]
    gap, share = dense - top_dense, keyword / (top_keyword + 0.3)
    log_chance = np.maximum(np.log(chances), _FLOOR) / 5
    # Each tool is also judged on the view that suits it best, so that every step of a request gets its own winner.
    part = chances[:views].argmax(0)
    own_part = part, np.arange(len(rows))
    asking = np.array([max(request.asking[start:end]) for start, end in request.views])
    name_match = index.names.scores([all_terms])[0, rows]
    server = index.server_of[rows]
    named = np.minimum(index.servers.scores([all_terms])[0] * 3, 1)
    context = (dense[views], gap[views], log_chance[views]) if request.context else (0, 0, 0)
    was_called = rows[:, None] == np.array(called, np.intp)
    history = history_keyword[rows]
    columns = (
        *(dense[0], gap[0], np.log1p(keyword[0]), share[0], log_chance[0], name_match),
        *(
            name_match / np.maximum(index.names.lengths[rows], 1) * 3,
            np.log1p(index.examples.scores([all_terms])[0, rows]),
        ),
        *(log_chance[own_part], dense[own_part], gap[own_part], np.log1p(keyword[own_part]), share[own_part]),
        *(np.tanh(asking / 4)[part], np.log1p([len(one) for one in view_terms])[part] / 2, top_dense[part, 0]),
        *(np.sqrt(chances[:views].mean(0)), gap[:views].max(0), share.max(0)),
        *(*context, history / (history.max() + 0.3)),
        (server[:, None] == index.server_of[list(called)]).any(1) & (len(named) > 1),
        *(was_called[:, -1:].any(1), was_called.any(1), named[server], server_chance[server] * (len(named) > 1)),
        *(index.examples.lengths[rows] > 0, index.stuffing[rows]),
        *(np.log1p(index.texts.lengths[rows]) / 4, np.log1p(index.names.lengths[rows]) / 2),
        *(top_dense[0, 0], np.log1p(top_keyword[0, 0]), top_dense[-1, 0] * bool(request.context)),
        *(np.log1p(len(all_terms)) / 2, np.log(len(request.clauses)), request.is_paste, request.is_foreign),
        *(bool(request.context), named.max() - named[server]),
    )
    features = np.empty((len(FEATURES), len(rows)), np.float32)
    for at, column in enumerate(columns):
        features[at] = column
    return Shortlist(rows, features.T, vectors[0])


def _similarities(index: Index, vectors: Floats) -> Floats:
    dense: Floats = vectors @ index.vectors.T
    if isinstance(index.encoder, TunedEncoder):
        return dense
    # Each model has its own range of cosines, so standardise them to the one that the ranker learned.
    dense = (dense - dense.mean(1, keepdims=True)) / (dense.std(1, keepdims=True) + 1e-3)
    return dense * np.float32(0.11) + np.float32(0.05)


def _pick_rows(
    chances: Floats, keyword: Floats, allowed: NDArray[np.bool_] | None, always: Sequence[int], size: int
) -> Rows:
    promise = chances.max(0) + chances[0] + 0.002 * (keyword / (keyword.max() + 1e-6)) ** 4
    promise[list(always)] = 3
    if allowed is not None:
        promise[~allowed] = -1
    size = min(size + len(always), len(promise))
    rows = np.flatnonzero(promise >= max(0, np.partition(promise, -size)[-size]))
    return rows[np.argsort(-promise[rows], kind="stable")[:size]]
