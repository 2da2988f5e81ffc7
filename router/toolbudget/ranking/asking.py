"""Tell a request from the text pasted around it, with a linear model over hashed words."""

import re
from itertools import pairwise

from toolbudget.ranking.weights import load_weights
from toolbudget.ranking.words import term_id

BUCKETS = 2**15
_TOKEN = re.compile(r"[^\W\d_]+|\d+|[^\w\s]")


def cues(sentence: str) -> list[int]:
    tokens = ["0" if token.isdigit() else token for token in _TOKEN.findall(sentence[:240].lower())]
    case = "lower" if sentence[:1].islower() else "upper" if sentence[:1].isupper() else "other"
    pairs = map(" ".join, pairwise(["^", *tokens, "$"]))
    return [term_id(cue) % BUCKETS for cue in {*tokens, *pairs, f"^^{case}", f"^^{min(len(tokens), 24) // 3}"}]


def asks(sentence: str) -> float:
    """The log-odds that a sentence is the user asking for something."""
    weights = load_weights("asking")
    return round(float(weights["cues"][sorted(cues(sentence))].sum() + weights["bias"][0]), 3)
