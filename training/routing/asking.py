"""Fit the model that tells a request from pasted text."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from toolbudget.ranking.asking import BUCKETS, cues
from toolbudget.ranking.request import split_sentences
from training.routing.corpus import PUBLIC_SUITES, Data

_ASIDE_WEIGHT, _PASTE_WEIGHT = 6, 3


def fit_asking(data: Data) -> dict[str, np.ndarray]:
    requests = [row.query for row in data.rows if row.needs and row.kind != "long" and row.source not in PUBLIC_SUITES]
    asks = [sentences[-1] for sentences in map(split_sentences, requests) if len(sentences) == 1]
    # People capitalise or not, whatever this corpus happens to do.
    asks = [text[:1].upper() + text[1:] + "." * text[-1].isalnum() if at % 3 else text for at, text in enumerate(asks)]
    others = [sentence for text in data.pastes + data.remarks for sentence in split_sentences(text)]
    asks += [sentence for text in data.asides for sentence in split_sentences(text)] * _ASIDE_WEIGHT
    replies = [
        turn["content"]
        for row in data.rows
        for turn in row.messages
        if turn["role"] == "assistant" and turn.get("content")
    ]
    others = others * _PASTE_WEIGHT + [
        sentence for text in replies for sentence in split_sentences(text) if "?" not in sentence
    ]
    columns = [cues(sentence) for sentence in asks + others]
    starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    matrix = csr_array((np.ones(starts[-1]), np.concatenate(columns, dtype=np.int32), starts), (len(columns), BUCKETS))
    labels = np.arange(len(columns)) < len(asks)
    model = LogisticRegression(C=0.15, class_weight="balanced", max_iter=300).fit(matrix, labels)
    return {"cues": model.coef_[0].astype(np.float16), "bias": model.intercept_.astype(np.float16)}
