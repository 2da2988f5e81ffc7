"""Words of names and of prose, in a form that can be compared."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")


def split_words(text: str) -> list[str]:
    """`getHTTPStatus_v2` gives get, http, status, v, 2."""
    return [word.lower() for word in _WORD.findall(text)]


@lru_cache(maxsize=2**14)
def stem(word: str) -> str:
    """Enough stemming to match "Creates issues" with `create_issue`."""
    if len(word) > 4 and word.endswith("ies"):
        return f"{word[:-3]}y"
    if len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    return word[:-1] if len(word) > 3 and word.endswith("e") else word


def stems(text: str) -> set[str]:
    return {stem(word) for word in split_words(text)}
