"""Count the tokens of plain text, with vocabularies that ship in the package."""

import hashlib
import re
import threading
import zlib
from binascii import a2b_base64
from collections.abc import Iterator
from functools import cache
from itertools import count
from operator import itemgetter
from pathlib import Path

import tiktoken

from toolbudget.errors import InputError, ToolbudgetError

DATA = Path(__file__).parent / "data"
COST_UNITS = 10

_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
# The SHA-256 of each vocabulary and the pattern that splits text for it, as tiktoken defines them.
_VOCABULARIES = {
    "o200k_base": (
        "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ),
    "cl100k_base": (
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    ),
}
# tiktoken's pattern overflows its stack on a long enough run of spaces, so long text is counted in pieces.
_LONGEST_PIECE = 100_000
_WORD_END = re.compile(r"\w(?= \w)")
_loading = threading.Lock()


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
    return zlib.decompress((DATA / f"{stand_in}.costs.gz").read_bytes(), wbits=31)


@cache
def encoding(vocabulary: str) -> tiktoken.Encoding:
    with _loading:  # threads that start together share one load
        return _load(vocabulary)


@cache
def _load(vocabulary: str) -> tiktoken.Encoding:
    if vocabulary not in _VOCABULARIES:
        raise InputError(f"unknown vocabulary {vocabulary!r}; use one of {', '.join(_VOCABULARIES)}")
    digest, pattern = _VOCABULARIES[vocabulary]
    path = DATA / f"{vocabulary}.tiktoken.gz"
    try:
        lines = zlib.decompress(path.read_bytes(), wbits=31)
    except (OSError, zlib.error):
        lines = b""
    if hashlib.sha256(lines).hexdigest() != digest:
        raise ToolbudgetError(f"{path} is missing or damaged; reinstall toolbudget")
    # Each line is a token and its rank, and the ranks count up from zero.
    ranks = dict(zip(map(a2b_base64, lines.split()[::2]), count()))
    return tiktoken.Encoding(vocabulary, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
