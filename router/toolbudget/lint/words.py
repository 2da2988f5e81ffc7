"""Words of names and of prose, in a form that can be compared."""

import re
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

Result = TypeVar("Result")

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")


def remember_short(function: Callable[[str], Result]) -> Callable[[str], Result]:
    """Catalogs repeat their names and sentences. Long texts are left out, so that a server does not hoard them."""
    remembered = lru_cache(maxsize=2**13)(function)
    return wraps(function)(lambda text: remembered(text) if len(text) < 400 else function(text))


@remember_short
def split_words(text: str) -> tuple[str, ...]:
    """`getHTTPStatus_v2` gives get, http, status, v, 2."""
    return tuple(map(str.lower, _WORD.findall(text)))


def stem(word: str) -> str:
    """Enough stemming to match "Creates issues" with `create_issue`."""
    if word[-1:] not in "se":
        return word
    if len(word) > 4 and word.endswith("ies"):
        return f"{word[:-3]}y"
    if len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    return word[:-1] if len(word) > 3 and word.endswith("e") else word


@remember_short
def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, set(split_words(text))))
