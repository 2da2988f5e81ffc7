"""Decide how many ranked tools a turn gets, and fit them to the budget."""

from collections.abc import Sequence

import numpy as np

from toolbudget.formats.messages import Message
from toolbudget.ranking.encoders import TunedEncoder
from toolbudget.ranking.weights import load_weights
from toolbudget.router.options import Settings
from toolbudget.router.snapshot import Ranked, Scope, Snapshot
from toolbudget.selection.packing import Packer
from toolbudget.selection.result import Cost, Picked, Reason, Selection
from toolbudget.tokens.counter import counter_for
from toolbudget.tokens.models import model_info

_SURE = 0.95
_STAND_INS = 3  # further tools to try when better ones do not fit


def choose(
    snapshot: Snapshot, scope: Scope, settings: Settings, query: str, history: Sequence[Message], forced: Sequence[str]
) -> Selection:
    model, counter = model_info(settings.model, settings.window), counter_for(settings.model)
    kept: dict[str, Reason] = {scope.require(name, "pin").id: "pinned" for name in settings.pinned}
    kept |= {scope.require(name, "force").id: "forced" for name in forced}
    ranked = snapshot.rank(query, history, scope, settings.max_tools + _STAND_INS, list(kept))
    for id in ranked.called:
        kept.setdefault(id, "history")
    candidates = [id for id in ranked.scores if id not in kept]
    chat = _chance_if_sure_of_chat(snapshot, ranked) if settings.abstain else 0.0
    # Some providers refuse a history with calls in it and no tools.
    if chat and (kept or not any(message.calls for message in history)):
        count = 0
    else:
        count, chat = _how_many(ranked, kept, candidates, settings), 0.0

    overhead = counter.overhead(bool(forced))
    ceiling = int(model.window * settings.max_share)
    if settings.max_tokens is not None:
        ceiling = min(ceiling, settings.max_tokens)
    packer = Packer(
        tokens=lambda id, level: snapshot.shelf.tokens(id, counter, level),
        fits=lambda tokens: not tokens or counter.high(tokens + overhead) <= ceiling,
        ceiling=ceiling,
        trim=settings.trim,
    )
    levels, left_out = packer.pack(kept, candidates[: count + _STAND_INS], count)
    selected = tuple(
        Picked(
            id,
            round(score, 4),
            packer.tokens(id, levels[id]),
            kept.get(id, "named" if id in ranked.named else "ranked"),
            levels[id],
        )
        for id, score in ranked.scores.items()
        if id in levels
    )
    overhead = overhead if selected else 0
    tokens = sum(picked.tokens for picked in selected) + overhead
    cost = Cost(
        tokens, overhead, model, settings.band, counter.method, counter.error, lambda: scope.total_tokens(counter)
    )
    confidence = chat or _confidence(ranked, [sum(ranked.scores[id] for id in levels)])[0] * bool(selected)
    return Selection(selected, tuple(left_out), cost, round(confidence, 4), snapshot.shelf)


def _chance_if_sure_of_chat(snapshot: Snapshot, ranked: Ranked) -> float:
    """The chance that the turn needs no tool, or 0 if that is too low to act on or cannot be judged."""
    encoder, request = snapshot.index.encoder, ranked.request
    if not (isinstance(encoder, TunedEncoder) and request and ranked.ranking) or ranked.named:
        return 0.0
    chance = ranked.ranking.chance_of_chat()
    if chance < load_weights("heads")["chat_threshold"][0] or request.is_foreign or request.is_paste:
        return 0.0
    return chance if encoder.pieces.is_english(request.text) else 0.0


def _how_many(ranked: Ranked, kept: dict[str, Reason], candidates: list[str], settings: Settings) -> int:
    """The fewest tools that are sure to be enough, or else the most allowed."""
    base = sum(ranked.scores[id] for id in kept)
    sums = np.cumsum([base, *(ranked.scores[id] for id in candidates[: settings.max_tools])])
    least = max(settings.min_tools, sum(id not in kept for id in ranked.named), 1)
    sure = (
        count for count, chance in enumerate(_confidence(ranked, sums.tolist())) if count >= least and chance >= _SURE
    )
    return next(sure, settings.max_tools)


def _confidence(ranked: Ranked, sums: list[float]) -> list[float]:
    return ranked.ranking.confidence(np.array(sums, np.float32)).tolist() if ranked.ranking else [0.0] * len(sums)
