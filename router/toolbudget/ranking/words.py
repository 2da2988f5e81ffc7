"""Text as words: condensed for the encoder, and stemmed for keyword search."""

import re
import threading
import unicodedata
import zlib
from functools import lru_cache
from itertools import chain

import Stemmer

# The encoder's time is linear in tokens, and it was tuned without these.
_FILLER = frozenset(
    "a an the of that which is are am was were be been please pls kindly just really very also would could can will "
    "some".split()
)
STOP_WORDS = _FILLER | frozenset(
    "i me my we us our you your he she it its they them their this these those there here and or but if then so as at "
    "by for from in into on to with about do does did have has had should what how when where who why want need like "
    "im id ive ill".split()
)
LINKING_WORDS = ("into", "from", "to", "with", "as", "in", "on", "for", "out", "using", "against")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_CONTRACTION = re.compile(r"['’](?:s|d|ll|ve|re|m)\b|['’](?=t\b)")
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W_{_IDEOGRAPHS}]+|[{_IDEOGRAPHS}]+|[#@$%?]")
_CHUNK = re.compile(r"[\w'’]{1,200}")
_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_stemmers = threading.local()  # a stemmer may not be shared between threads


def split_name(name: str) -> str:
    """`getIssue`, `get_issue` and `get-issue` as words."""
    return " ".join(split_words(_CAMEL_HUMP.sub(" ", name)))


def split_words(text: str) -> list[str]:
    text = text.lower()
    return _WORD.findall(_CONTRACTION.sub("", text) if "'" in text or "’" in text else text)


def without_accents(word: str) -> str:
    """People often type without them. Marks in East Asian scripts are not accents."""
    return word if word.isascii() or word[0] > "\u3000" else _ACCENTS.sub("", unicodedata.normalize("NFD", word))


def condense(text: str) -> list[str]:
    """The words worth an encoder's time: no filler, and one stand-in for a run of numbers or a hash."""
    words: list[str] = []
    for word in split_words(text):
        if word.isdigit():
            if not words or not words[-1].isdigit():
                words.append(word if len(word) <= 2 else "100")
        elif word not in _FILLER:
            words.append("id" if not word.isalpha() and sum(map(str.isdigit, word)) > 2 else word)
    return words


def stem(word: str, language: str = "english") -> str:
    stemmers = vars(_stemmers)
    if language not in stemmers:
        stemmers[language] = Stemmer.Stemmer(language, 0)
    return str(stemmers[language].stemWord(word))


def term_id(text: str) -> int:
    """Terms are hashed, so that no vocabulary has to be kept in step with a changing registry."""
    return zlib.crc32(text.encode(errors="replace"))


def terms(text: str) -> list[int]:
    return list(chain.from_iterable(map(_chunk_terms, _CHUNK.findall(text))))


@lru_cache(maxsize=100_000)
def _chunk_terms(chunk: str) -> tuple[int, ...]:
    found = []
    # Both readings, since `GitHub` is one word and `getIssue` two.
    words = split_words(chunk) + ([] if chunk[1:].islower() else split_words(_CAMEL_HUMP.sub(" ", chunk)))
    for word in dict.fromkeys(words):
        if not word.isascii() and _IDEOGRAPH.match(word):
            found += [word[at : at + 2] for at in range(max(1, len(word) - 1))]
        elif len(word) > 1 and word not in STOP_WORDS and not word.isdigit():
            found.append(stem(word))
    return tuple(map(term_id, found))
