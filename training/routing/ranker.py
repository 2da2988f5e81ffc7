"""Fit the ranker, then the confidence and the no-tool decision on top of it."""

from collections import defaultdict

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from toolbudget.ranking.ranker import Ranking, score
from training.routing.corpus import PUBLIC_SUITES
from training.routing.episodes import Episode

_HIDDEN, _EPOCHS, _BATCH = 32, 14, 128
_WRONG_ABSTENTIONS = 0.004  # of real requests; below the 1% that we promise, since users' are harder than ours


def fit_ranker(episodes: list[Episode]) -> dict[str, np.ndarray]:
    """A listwise loss gets the order right, and a pointwise one makes each score a probability."""
    episodes = [episode for episode in episodes if episode.meets.any()]
    width = max(len(episode.listed.rows) for episode in episodes)
    columns = episodes[0].listed.features.shape[1]
    features = torch.zeros(len(episodes), width, columns)
    real, needed = torch.zeros(len(episodes), width, dtype=torch.bool), torch.zeros(len(episodes), width)
    for at, episode in enumerate(episodes):
        count = len(episode.listed.rows)
        features[at, :count], real[at, :count] = torch.tensor(episode.listed.features), True
        needed[at, :count] = torch.tensor((episode.meets / np.maximum(episode.meets.sum(1, keepdims=True), 1)).max(0))
    mean, spread = features[real].mean(0), features[real].std(0) + 0.05
    features = (features - mean) / spread
    weights = torch.tensor([2.0 if episode.row.source in PUBLIC_SUITES else 1.0 for episode in episodes])
    torch.manual_seed(0)
    hidden, output = torch.nn.Linear(columns, _HIDDEN), torch.nn.Linear(_HIDDEN, 1, bias=False)
    direct = torch.nn.Linear(columns, 1)
    optimiser = torch.optim.AdamW(torch.nn.ModuleList([hidden, output, direct]).parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, _EPOCHS * -(-len(episodes) // _BATCH))
    for batch in (batch for _ in range(_EPOCHS) for batch in torch.randperm(len(episodes)).split(_BATCH)):
        logits = (output(hidden(features[batch]).relu()) + direct(features[batch]))[..., 0]
        logits, targets = logits.masked_fill(~real[batch], -50), needed[batch]
        rivals = logits.masked_fill(targets > 0, -50).logsumexp(1, keepdim=True)
        listwise = (torch.nn.functional.softplus(rivals - logits) * targets).sum(1) / targets.sum(1).sqrt()
        pointwise = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)
        optimiser.zero_grad()
        ((listwise + 0.3 * pointwise) @ weights[batch] / _BATCH).backward()
        optimiser.step()
        schedule.step()
    arrays = {"output": output.weight[0]}
    for layer, name, bias in ((hidden, "hidden", "hidden_bias"), (direct, "direct", "bias")):
        arrays[name] = (layer.weight / spread).T.squeeze(1)
        arrays[bias] = layer.bias - layer.weight @ (mean / spread)
    return {name: value.detach().numpy().copy() for name, value in arrays.items()}


def fit_heads(episodes: list[Episode], ranker: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    scored = [score(episode.listed.features, ranker) for episode in episodes]
    rankings = [Ranking.of(episode.listed, scores.tolist()) for episode, scores in zip(episodes, scored, strict=True)]
    features, complete, recall = [], [], defaultdict(list)
    for episode, scores, ranking in zip(episodes, scored, rankings, strict=True):
        if episode.row.needs:
            best = np.argsort(-scores)[:7]
            met = np.cumsum(episode.meets[:, best], axis=1) > 0
            features.append([ranking.confidence_features(sent) for sent in np.cumsum(scores[best]).tolist()])
            complete.append(met.all(0))
            row = episode.row
            recall[row.source if row.source in PUBLIC_SUITES else row.kind].append(met[:, :5][:, -1].mean())
    print("held-out recall@5:", ", ".join(f"{kind} {np.mean(values):.3f}" for kind, values in sorted(recall.items())))
    confidence = LogisticRegression(max_iter=500).fit(np.concatenate(features), np.concatenate(complete))

    turns = np.array([ranking.chat_features() for ranking in rankings])
    is_chat = np.array([not episode.row.needs for episode in episodes])
    chat = LogisticRegression(C=1.0, max_iter=500).fit(turns, is_chat)
    threshold = np.quantile(chat.predict_proba(turns[~is_chat])[:, 1], 1 - _WRONG_ABSTENTIONS)
    return {
        "confidence": confidence.coef_[0],
        "confidence_bias": confidence.intercept_,
        "chat": chat.coef_[0],
        "chat_bias": chat.intercept_,
        "chat_threshold": np.array([max(0.5, threshold)]),
    }
