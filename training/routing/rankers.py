"""Fit the link guesser, the two rankers, and then the confidence and the other decisions that rest on their scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from toolbudget.ranking.confidence import Confidence
from toolbudget.ranking.features import shortlist
from toolbudget.ranking.links import AFTER, BEFORE
from toolbudget.ranking.network import as_table
from toolbudget.ranking.query import parse_query
from toolbudget.ranking.ranker import embed, score_request
from toolbudget.router.ranking import calls_of, rank_run, step_of
from training.routing.chat import ScoredTurn, fit_chat
from training.routing.episodes import Episode, Episodes, LinkedRegistry
from training.routing.fitting import Example, fit_network, threshold_for

Arrays = dict[str, np.ndarray]
_LATER = 0.5  # the target for a tool that the turn needs after the next call
_WRONG_NO_FITS = 0.08  # of users' requests; an agent's search phrases are far plainer


def fit_links(registries: Iterable[LinkedRegistry]) -> Arrays:
    examples, names = [], []
    for index, links in registries:
        guesser, rows = index.links.guesser, np.array(list(links))
        others, is_real = guesser.candidates(rows)
        features = guesser.features(rows, others, is_real)
        names, tables = list(features), as_table(features, *others.shape)
        for row, table, own, real in zip(rows, tables, others, is_real, strict=True):
            targets = np.zeros((len(own), 2))
            for side in (BEFORE, AFTER):
                targets[:, side] = np.isin(own, links[row][side])
            examples.append(Example(table[real].astype(np.float16), targets[real]))
    return fit_network(names, examples, width=32, epochs=8, pointwise=1.0)


def fit_request_ranker(episodes: Iterable[Episode]) -> Arrays:
    examples, names = [], []
    for episode in (one for one in episodes if one.needs and not one.run.since):
        index, run = episode.scope.index, episode.run
        request = parse_query(run.query, run.before)
        listed, features = shortlist(index, request, embed(index.encoder, request), calls_of(run, episode.scope).before)
        if (targets := _targets(episode, listed.rows, later=1.0)).any():
            names, table = list(features), as_table(features, len(listed.rows)).astype(np.float16)
            examples.append(Example(table, targets, episode.weight))
    return fit_network(names, examples, width=32, epochs=8, pointwise=0.3)


def step_examples(episodes: Iterable[Episode]) -> tuple[list[str], list[Example]]:
    examples, names = [], []
    for episode in (one for one in episodes if one.needs or one.run.since):
        step, _ = step_of(episode.run, episode.scope)
        features = step.features()
        names, table = list(features), as_table(features, len(step.rows)).astype(np.float16)
        examples.append(Example(table, _targets(episode, step.rows, _LATER), episode.weight))
    return names, examples


def fit_step_ranker(episodes: Iterable[Episode]) -> Arrays:
    return fit_network(*step_examples(episodes), width=48, epochs=6, pointwise=0.5, decay=0.4, seeds=3)


def _targets(episode: Episode, rows: np.ndarray, later: float) -> np.ndarray:
    """Tools that meet the same need share it."""
    targets = np.zeros(len(rows))
    for at, need in enumerate(episode.needs):
        meets = np.isin(rows, [episode.scope.index.row_of.get(id, -1) for id in need])
        targets = np.maximum(targets, meets / max(1, meets.sum()) * (1 if at < episode.next_count else later))
    return targets[:, None]


def fit_heads(episodes: Sequence[Episode], source: Episodes) -> Arrays:
    lists, turns, fits, ready = [], [], [], defaultdict(list)
    for episode in (one for one in episodes if one.needs or not one.run.since):
        ranked = rank_run(episode.run, episode.scope, 5)
        request = ranked.step.wanted.request
        if not (episode.run.since or request.is_foreign or request.is_paste):
            turns.append(ScoredTurn(request.text, ranked.calibration.chat_features(), not episode.needs))
        if episode.needs:
            kept = list(dict.fromkeys(ranked.step.index.ids[row] for row in ranked.step.calls.all))
            fresh = [id for id in ranked.scores if id not in kept]
            for sent in ([*kept, *fresh[:count]] for count in (1, 3, 5, 5, 7)):
                met = [not set(need).isdisjoint(sent) for need in episode.needs]
                features = ranked.calibration.list_features(sum(ranked.scores.get(id, 0) for id in sent))
                lists.append((features, met[0], all(met)))
            ready[episode.kind].append(lists[-2][1])
            if episode.kind == "single":
                fits.append((_fit_features(episode), False))
    print("next call ready:", ", ".join(f"{kind} {np.mean(values):.3f}" for kind, values in sorted(ready.items())))
    fits += [(_fit_features(episode), True) for episode in source.strangers]
    features, has_next, has_all = zip(*lists, strict=True)
    return {
        **_fit_head("next_call", features, has_next),
        **_fit_head("whole_turn", features, has_all),
        **fit_chat(source.data, source.encoder, turns),
        **_fit_head("no_fit", *zip(*fits, strict=True), wrong=_WRONG_NO_FITS),
    }


def _fit_features(episode: Episode) -> list[float]:
    index = episode.scope.index
    wanted = score_request(index, episode.run.query)
    scores = {index.ids[row]: float(score) for row, score in zip(wanted.listed.rows, wanted.scores, strict=True)}
    return Confidence.of(wanted.listed, index, scores).fit_features()


def _fit_head(name: str, features: Sequence, labels: Sequence[bool], wrong: float | None = None) -> Arrays:
    """With `wrong`, also the threshold that only that share of the negatives reach."""
    features, labels = np.array(features, np.float32), np.array(labels)
    model = LogisticRegression(max_iter=1500).fit(features, labels)
    arrays = {name: model.coef_[0], f"{name}_bias": model.intercept_}
    if wrong:
        arrays[f"{name}_threshold"] = threshold_for(name, model.predict_proba(features)[:, 1], labels, wrong)
    return arrays
