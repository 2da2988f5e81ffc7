"""o200k_base in plain Python, for the first text of a process. It gives the same tokens as tiktoken.

tiktoken takes longer to build its tables than a command spends counting. Once this has cost about as much extra time
as that would, it stands down for good.
"""

import re
import unicodedata
from itertools import accumulate, chain, pairwise

from toolbudget.tokens.vocabulary import ranks

# Work is measured in characters of text whose pieces have been seen before.
_ALLOWANCE, _MERGING_A_BYTE = 5_000_000, 40
_LONGEST_PIECE = 500  # merging is quadratic
_NO_RANK = 2**31

# `re` knows no Unicode categories, so each character beyond ASCII is matched as one that stands for its category.
_CASELESS, _MARK = "\xaa", "\xb4"
_STAND_INS = {"Lu": "A", "Lt": "A", "Ll": "a", "L": _CASELESS, "M": _MARK, "N": "0", "Z": "\t"}
_ODD_ONES = {"\x85": "\t", "ſ": "s"}  # white space, and a letter that matches `s` when case is ignored
_UPPER, _LOWER, _ALPHANUMERIC = f"[A-Z{_CASELESS}{_MARK}]", f"[a-z{_CASELESS}{_MARK}]", f"a-zA-Z0-9{_CASELESS}"
_LEAD, _CONTRACTION = rf"[^\r\n{_ALPHANUMERIC}]?", r"(?:'(?i:s|t|re|ve|m|ll|d)|)"
_PIECE = re.compile(
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    rf"|\d{{1,3}}| ?[^\s{_ALPHANUMERIC}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    re.ASCII,
)
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")


class _Declined(Exception):
    pass


class Starter(dict[str, list[int]]):
    """The tokens of each piece seen so far."""

    def __init__(self) -> None:
        self._allowance = _ALLOWANCE

    def encode(self, text: str) -> list[int] | None:
        """None if `text` is a job for tiktoken."""
        self._allowance -= len(text)
        try:
            if self._allowance > 0:
                return list(chain.from_iterable(map(self.__getitem__, _pieces(text))))
        except _Declined:
            pass
        self.clear()
        return None

    def __missing__(self, piece: str) -> list[int]:
        known, data = ranks("o200k_base"), piece.encode()
        if data not in known:
            self._allowance -= _MERGING_A_BYTE * len(data)
            if self._allowance < 0 or len(data) > _LONGEST_PIECE:
                raise _Declined
        tokens = self[piece] = [known[data]] if data in known else _merged(data, known)
        return tokens


def _pieces(text: str) -> list[str]:
    if text.isascii():
        return _PIECE.findall(text)
    ends = accumulate(map(len, _PIECE.findall(_BEYOND_ASCII.sub(_stand_in, text))), initial=0)
    return [text[start:end] for start, end in pairwise(ends)]


def _stand_in(found: re.Match[str]) -> str:
    category = unicodedata.category(found[0])
    if category in ("Cn", "Cs"):  # newer than this Python, or half of a pair
        raise _Declined
    return _ODD_ONES.get(found[0]) or _STAND_INS.get(category) or _STAND_INS.get(category[0], "!")


def _merged(data: bytes, known: dict[bytes, int]) -> list[int]:
    """Byte pair encoding: join the two neighbours that make the earliest token, until no two make one."""
    parts = [data[at : at + 1] for at in range(len(data))]
    joins = [known.get(data[at : at + 2], _NO_RANK) for at in range(len(data) - 1)]
    while joins and (earliest := min(joins)) != _NO_RANK:
        at = joins.index(earliest)
        parts[at] += parts.pop(at + 1)
        del joins[at]
        if at > 0:
            joins[at - 1] = known.get(parts[at - 1] + parts[at], _NO_RANK)
        if at < len(joins):
            joins[at] = known.get(parts[at] + parts[at + 1], _NO_RANK)
    return [known[part] for part in parts]
