"""Decide which ranked tools a turn gets, and fit them to the budget."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from toolbudget.ranking.encoders import TunedEncoder
from toolbudget.ranking.learned import Learned
from toolbudget.ranking.run import Run
from toolbudget.router.options import RouterSettings
from toolbudget.router.ranking import Ranked, called_ids, rank_phrases, rank_run
from toolbudget.router.rewriting import Rewriter
from toolbudget.router.scope import Scope
from toolbudget.selection.packing import Packer
from toolbudget.selection.result import Cost, LeftOut, Picked, Reason, Selection
from toolbudget.tokens.models import model_info

_SURE = 0.9
_RESERVES = 3  # further tools to try when better ones do not fit


@dataclass(frozen=True)
class Chooser:
    scope: Scope
    settings: RouterSettings
    learned: Learned | None
    rewriter: Rewriter | None

    def choose(self, run: Run, forced: Sequence[str]) -> Selection:
        settings, scope, limit = self.settings, self.scope, self.settings.max_tools + _RESERVES
        kept: dict[str, Reason] = {scope.require(name, "pin").id: "pinned" for name in settings.pinned}
        kept |= {scope.require(name, "force").id: "forced" for name in forced}
        ranked = rank_run(run, scope, limit, list(kept), self.learned)
        for id in called_ids(run.recent_calls(), scope):
            kept.setdefault(id, "history")
        # Some providers refuse a history with calls in it and no tools.
        if settings.abstain and (chat := self._chance_if_sure_of_chat(ranked)) and (kept or not run.has_calls):
            return replace(self._fit(ranked, kept, 0), confidence=round(chat, 4))
        picked = self._fit(ranked, kept, None)
        if self.rewriter and picked.confidence < self.rewriter.below and not ranked.named and scope.tools:
            servers = list(dict.fromkeys(tool.server for tool in scope.tools if tool.server))
            if not run.since and (phrases := self.rewriter.phrases(run.query, run.before, servers)):
                picked = self._fit(rank_phrases(phrases, scope, limit, self.learned), kept, settings.max_tools)
        if not picked.selected and ranked.scores and run.has_calls:
            return self._fit(ranked, {next(iter(ranked.scores)): "history"}, 0)
        return picked

    def _chance_if_sure_of_chat(self, ranked: Ranked) -> float:
        """The chance that the turn needs no tool, or 0 if that is too low to act on or cannot be judged."""
        if not (ranked.step and ranked.calibration) or ranked.calibration.is_mid_turn or ranked.named:
            return 0.0
        encoder, request = self.scope.index.encoder, ranked.step.wanted.request
        if not isinstance(encoder, TunedEncoder) or request.is_foreign or request.is_paste:
            return 0.0
        chance = ranked.calibration.is_sure_of_chat(request.text)
        return chance if chance and encoder.pieces.is_english(request.text) else 0.0

    def _fit(self, ranked: Ranked, kept: dict[str, Reason], count: int | None) -> Selection:
        settings, prepared = self.settings, self.scope.prepared
        model, counter = model_info(settings.model, settings.window), settings.counter
        scores = self._as_sent(ranked.scores, kept)
        candidates = [id for id in scores if id not in kept and id not in ranked.withheld]
        count = self._how_many(ranked, kept, candidates) if count is None else count
        overhead = counter.overhead("forced" in kept.values())
        ceiling = int(model.window * settings.max_share)
        if settings.max_tokens is not None:
            ceiling = min(ceiling, settings.max_tokens)
        packer = Packer(
            tokens=lambda id, level: prepared.tokens(id, counter, level),
            fits=lambda tokens: not tokens or counter.high(tokens + overhead) <= ceiling,
            ceiling=ceiling,
            trim=settings.trim,
            overhead=overhead,
        )
        levels, left_out = packer.pack(kept, candidates[: count + _RESERVES], count)
        left_out += [
            LeftOut(id, packer.tokens(id, settings.trim), f"the query names more tools than max_tools ({count})")
            for id in candidates[count : len(ranked.named)]
            if id in ranked.named and id not in levels and all(id != one.id for one in left_out)
        ]
        reasons: dict[str, Reason] = dict.fromkeys(ranked.named, "named")
        reasons |= kept
        selected = tuple(
            Picked(id, round(score, 4), packer.tokens(id, levels[id]), reasons.get(id, "ranked"), levels[id])
            for id, score in scores.items()
            if id in levels
        )
        billed_once = overhead if selected else 0
        tokens = sum(picked.tokens for picked in selected) + billed_once
        count_all = partial(self.scope.total_tokens, counter)
        cost = Cost(tokens, billed_once, model, settings.band, counter.method, counter.error, count_all)
        return Selection(
            selected, tuple(left_out), cost, round(ranked.confidence(prepared.registered_ids(levels)), 4), prepared
        )

    def _as_sent(self, scores: dict[str, float], kept: Collection[str]) -> dict[str, float]:
        """Members of a collapsed group give way to their merged tool, which takes the place of the best of them."""
        if self.scope.stand_ins:
            sent: dict[str, float] = {}
            for id, score in scores.items():
                stand_in = id if id in kept else self.scope.stand_ins.get(id, id)
                sent[stand_in] = min(1.0, sent.get(stand_in, 0.0) + score)
            scores = sent
        return scores | {id: 0.0 for id in kept if id not in scores}

    def _how_many(self, ranked: Ranked, kept: Collection[str], candidates: list[str]) -> int:
        """The fewest tools that are sure to be enough, or else the most allowed."""
        least = max(self.settings.min_tools, sum(id not in kept for id in ranked.named), 1)
        for count in range(least, min(self.settings.max_tools, len(candidates))):
            if (
                ranked.confidence(self.scope.prepared.registered_ids([*kept, *candidates[:count]]), whole_turn=True)
                >= _SURE
            ):
                return count
        return self.settings.max_tools
