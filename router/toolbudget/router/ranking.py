"""Rank the tools of a scope: for the next call of a run, or for an agent's own search phrases."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from toolbudget.providers.parts import Message
from toolbudget.ranking.candidates import RequestScores
from toolbudget.ranking.classifier import Classifier, Suggestion
from toolbudget.ranking.confidence import Confidence
from toolbudget.ranking.features import SHORTLIST
from toolbudget.ranking.learned import Learned
from toolbudget.ranking.matrix import Rows
from toolbudget.ranking.query import parse_query
from toolbudget.ranking.ranker import embed, match_narration, score_request, score_step
from toolbudget.ranking.run import Run, calls_in
from toolbudget.ranking.step_features import CalledRows, StepCandidates
from toolbudget.ranking.variety import demote_copies
from toolbudget.ranking.weights import Floats
from toolbudget.router.destructive import unwanted
from toolbudget.router.naming import names_in_phrase, read_names
from toolbudget.router.scope import Scope

_NAMED_NAMESAKES = 2
_FOLLOW_UP_ALONE = 0.4  # a request that may lean on the conversation counts for less without it
_WITHHELD = 0.001  # what is left of the score of a destructive tool that is not wanted


@dataclass(frozen=True)
class Ranked:
    scores: dict[str, float]
    """By id, best first."""
    named: list[str] = field(default_factory=list)
    withheld: Collection[str] = ()
    """Destructive tools that nothing asks for. They come last."""
    step: StepCandidates | None = None
    calibration: Confidence | None = None
    phrases: Mapping[str, "Ranked"] = field(default_factory=dict)
    """For a search, each phrase's own ranking."""

    @property
    def has_a_fit(self) -> bool:
        return bool(self.named or (self.calibration and not self.calibration.nothing_fits()))

    def confidence(self, ids: Collection[str], whole_turn: bool = False) -> float:
        """The chance that `ids` hold the next call's tool, or all that the rest of the turn needs."""
        if self.phrases:
            return prod(phrase.confidence(ids, whole_turn) for phrase in self.phrases.values())
        if not (self.calibration and ids):
            return 0.0
        sent = sum(self.scores.get(id, 0.0) for id in ids)
        return self.calibration.of_whole_turn(sent) if whole_turn else self.calibration.of_next_call(sent)


def rank_run(run: Run, scope: Scope, limit: int, extra: Sequence[str] = (), learned: Learned | None = None) -> Ranked:
    """At least `limit` tools if there are that many, and also `extra`."""
    if not scope.tools:
        return Ranked({})
    named, ruled_out = read_names(run.query, scope.catalog)
    classifier = learned.classifier if learned else None
    scores, step, suggestion = _score_run(run, scope, [*extra, *(id for group in named for id in group)], classifier)
    wanted, top = step.wanted, max(scores.values())
    if step.calls.before:  # the request may open a new task, and then the calls of the last one mislead
        alone = _score_run(run.alone(), scope, (), classifier)[0]
        weight = _FOLLOW_UP_ALONE if wanted.request.context else 1.0
        scores |= {id: weight * score for id, score in alone.items() if weight * score > scores.get(id, 0.0)}
    # Whether a turn needs a tool at all, or a destructive one, is for its own words to say, not the counts.
    asked, called = scores, [scope.index.ids[row] for row in step.calls.all]
    if learned and learned.call_counts:
        scores = learned.call_counts.reweigh(asked, called, scope.catalog.by_id)
        asked = dict.fromkeys(scores, 0.0) | asked
    if len(scores.keys() - scope.index.destructive) < limit and len(scores) < len(scope.tools):
        # The rest come below these, so that a longer list starts as a shorter one does.
        rest = score_request(scope.index, run.query, run.before, size=max(SHORTLIST, 2 * limit))
        scores = _by_id(scope, rest.listed.rows, rest.scores * min(scores.values())) | scores
    first = {id for group in named for id in sorted(group, key=lambda id: -scores[id])[:_NAMED_NAMESAKES]}
    withheld = unwanted(scope.index, wanted.request, scores | asked, suggestion, called)
    withheld |= ruled_out & scope.index.destructive
    ranked = _in_order(scores, first, (withheld & scores.keys()) - first)
    calibration = Confidence(top, wanted.listed, scope.index, scores, called, bool(step.calls.since))
    return replace(ranked, step=step, calibration=calibration)


def _score_run(
    run: Run, scope: Scope, extra: Sequence[str], classifier: Classifier | None
) -> tuple[dict[str, float], StepCandidates, Suggestion | None]:
    step, suggestion = step_of(run, scope, extra, classifier)
    scores = _by_id(scope, step.rows, demote_copies(scope.index.vectors, step.rows, score_step(step)))
    if classifier and suggestion and not step.calls.since:
        scores = classifier.blend(scores, suggestion)
    return scores, step, suggestion


def step_of(
    run: Run, scope: Scope, extra: Sequence[str] = (), classifier: Classifier | None = None
) -> tuple[StepCandidates, Suggestion | None]:
    calls = calls_of(run, scope)
    wanted, always, suggestion = _score_request(
        scope, run.query, run.before, calls.before, SHORTLIST, extra, classifier
    )
    if classifier and suggestion and calls.since:  # it knows only the request, so here it gives way to the results
        blended = classifier.blend(_by_id(scope, wanted.listed.rows, wanted.scores), suggestion)
        wanted = replace(wanted, scores=np.fromiter(blended.values(), np.float32))
    earlier = [score_request(scope.index, query) for query in run.earlier_requests]
    return StepCandidates(
        scope.index, run, calls, wanted, earlier, match_narration(scope.index, run.narration), always
    ), suggestion


def calls_of(run: Run, scope: Scope) -> CalledRows:
    return CalledRows(*(_rows(scope, called_ids(calls_in(messages), scope)) for messages in (run.before, run.since)))


def rank_phrases(phrases: Sequence[str], scope: Scope, limit: int, learned: Learned | None = None) -> Ranked:
    """Every tool that a phrase names, then each phrase's best tool, then the rest by score."""
    classifier = learned.classifier if learned else None
    found = {phrase: _rank_phrase(phrase, scope, limit, classifier) for phrase in phrases if scope.tools}
    named = list(dict.fromkeys(id for one in found.values() for id in one.named))
    firsts = {next(iter(one.scores)) for one in found.values()}
    offered = {id for one in found.values() for id in one.scores if id not in one.withheld}
    scores: dict[str, float] = {}
    for one in found.values():
        scores |= {id: max(score, scores.get(id, 0.0)) for id, score in one.scores.items()}
    best_first = sorted(scores.keys() - named, key=lambda id: (id not in offered, id not in firsts, -scores[id], id))
    return Ranked({id: scores[id] for id in (*named, *best_first)}, named, scores.keys() - offered, phrases=found)


def called_ids(names: Iterable[str], scope: Scope) -> list[str]:
    """The allowed tools behind the names of calls, each at the place of its last call."""
    found = map(scope.look_up, dict.fromkeys(reversed(list(names))))
    return list(dict.fromkeys(tools[0].id for tools in found if len(tools) == 1))[::-1]


def _rank_phrase(phrase: str, scope: Scope, limit: int, classifier: Classifier | None) -> Ranked:
    """An agent says which tool it wants, so neither a run, links nor call counts come into it."""
    named = names_in_phrase(phrase, scope.catalog)
    wanted, _, suggestion = _score_request(scope, phrase, (), (), max(SHORTLIST, 2 * limit), named, classifier)
    scores = _by_id(scope, wanted.listed.rows, demote_copies(scope.index.vectors, wanted.listed.rows, wanted.scores))
    scores = classifier.blend(scores, suggestion) if classifier and suggestion else scores
    calibration = Confidence.of(wanted.listed, scope.index, scores)
    withheld = unwanted(scope.index, wanted.request, scores, suggestion, has_a_fit=not calibration.nothing_fits())
    return replace(_in_order(scores, set(named), withheld - set(named)), calibration=calibration)


def _score_request(
    scope: Scope,
    query: str,
    history: Sequence[Message],
    called: Sequence[int],
    size: int,
    extra: Sequence[str],
    classifier: Classifier | None,
) -> tuple[RequestScores, list[int], Suggestion | None]:
    """With the rows that must stay listed: `extra`, and those that were learned for requests like it."""
    suggestion, encoder = None, scope.index.encoder
    if classifier:
        request = parse_query(query, history)
        suggestion = classifier.suggest(request, embed(encoder, request)[0], encoder.key)
    always = _rows(scope, [*extra, *(id for id in (suggestion.chances if suggestion else ()) if id in scope)])
    return score_request(scope.index, query, history, called, always, size), always, suggestion


def _in_order(scores: dict[str, float], named: Collection[str], withheld: Collection[str]) -> Ranked:
    scores = scores | {id: scores[id] * _WITHHELD for id in withheld}
    best_first = sorted(scores, key=lambda id: (id not in named, id in withheld, -scores[id]))
    return Ranked({id: scores[id] for id in best_first}, best_first[: len(named)], withheld)


def _by_id(scope: Scope, rows: Rows, scores: Floats) -> dict[str, float]:
    return dict(zip(map(scope.index.ids.__getitem__, rows.tolist()), scores.tolist(), strict=True))


def _rows(scope: Scope, ids: Sequence[str]) -> list[int]:
    return [scope.index.row_of[id] for id in scope.prepared.registered_ids(ids)]
