"""Token ids for the default encoder, the same in training and in use."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from toolbudget.ranking.words import LINKING_WORDS, condense

_START, _END, _FULL_STOP, _UNKNOWN = 101, 102, 1012, 100
_PIECES_PER_WORD = 3  # the rest of a rare word or identifier costs time and says little
_MAX_TOKENS = 160
_RUNS_ON = frozenset({*LINKING_WORDS, "and", "then", "so", "but"})


class Pieces:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._of_word = lru_cache(maxsize=100_000)(self._encode_word)

    def _encode_word(self, word: str) -> tuple[int, ...]:
        ids = self._tokenizer.encode(word[:40], add_special_tokens=False).ids
        return tuple(piece for piece in ids if piece not in (0, _UNKNOWN))[:_PIECES_PER_WORD]

    def encode(self, parts: Sequence[str]) -> tuple[list[int], list[int]]:
        """The ids of `parts` as one text, and the offsets at which each part starts and the last ends."""
        ids, bounds = [_START], [0]
        for at, words in enumerate(map(condense, parts)):
            if at:
                # A part that runs on from the last needs no stop, unless the last would then have no token.
                if not (words and words[0] in _RUNS_ON) or len(ids) == bounds[-1]:
                    ids.append(_FULL_STOP)
                bounds.append(len(ids))
            ids += [piece for word in words for piece in self._of_word(word)][: max(0, _MAX_TOKENS - len(ids))]
        ids.append(_END)
        return ids, [*bounds, len(ids)]

    def is_english(self, text: str) -> bool:
        """Whether nearly every word is whole in the English vocabulary."""
        words = [word for word in condense(text) if word.isalpha()]
        whole = sum(word.isascii() and len(self._of_word(word)) == 1 for word in words)
        return all(word.isascii() for word in words) and whole >= max(1, 0.7 * len(words))
