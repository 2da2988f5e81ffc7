"""Count the tokens of plain text, with vocabularies that ship in the package."""

import re
from collections.abc import Iterator
from functools import cache
from operator import itemgetter

from toolbudget.tokens.vocabulary import encoding, unzipped

COST_UNITS = 10
# tiktoken's pattern overflows its stack on a long enough run of spaces, so long text is counted in pieces.
_LONGEST_PIECE = 100_000
_WORD_END = re.compile(r"\w(?= \w)")


def count_text(text: str, vocabulary: str = "o200k_base") -> int:
    """The tokens of `text`. Markers such as `<|endoftext|>` are ordinary text."""
    if len(text) > _LONGEST_PIECE:
        return sum(count_text(piece, vocabulary) for piece in _pieces(text))
    return len(encoding(vocabulary).encode_ordinary(text)) if text else 0


def estimate_text(text: str, stand_in: str) -> float:
    """The tokens of `text` in a vocabulary that we cannot run, from what each o200k_base token costs in it."""
    if len(text) > _LONGEST_PIECE:
        return sum(estimate_text(piece, stand_in) for piece in _pieces(text))
    tokens, costs = encoding("o200k_base").encode_ordinary(text), _costs(stand_in)
    # itemgetter is twice as fast as a loop, but gives a tuple only for two items or more.
    return sum(itemgetter(*tokens)(costs) if len(tokens) > 1 else map(costs.__getitem__, tokens)) / COST_UNITS


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + _LONGEST_PIECE
        # No token spans the end of a word, so a cut there leaves the count as it is.
        if end < len(text) and (word := _WORD_END.search(text, end - _LONGEST_PIECE // 2, end)):
            end = word.end()
        yield text[start:end]
        start = end


@cache
def _costs(stand_in: str) -> bytes:
    return unzipped(f"{stand_in}.costs.gz")
