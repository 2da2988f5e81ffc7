"""OpenAI's vocabularies, which ship in the package."""

import threading
import zlib
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from toolbudget.errors import ToolbudgetError

if TYPE_CHECKING:
    import tiktoken

DATA = Path(__file__).parent / "data"
# A file holds the tokens in order of rank, which loads twice as fast as tiktoken's own base64. No token holds this.
_SEPARATOR = b"\xfe\xff"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
# How text is split into pieces for each vocabulary, as tiktoken defines it.
PATTERNS = {
    "o200k_base": (
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "cl100k_base": (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
    ),
}
_loading = threading.Lock()  # threads that start together share one load


def encoding(vocabulary: str) -> "tiktoken.Encoding":
    with _loading:
        return _load(vocabulary)


@cache
def _load(vocabulary: str) -> "tiktoken.Encoding":
    from tiktoken import Encoding

    return Encoding(vocabulary, pat_str=PATTERNS[vocabulary], mergeable_ranks=ranks(vocabulary), special_tokens={})


def ranks(vocabulary: str) -> dict[bytes, int]:
    return dict(zip(unzipped(f"{vocabulary}.tokens.gz").split(_SEPARATOR), count()))


def unzipped(name: str) -> bytes:
    """A data file, checked against gzip's own checksum."""
    try:
        return zlib.decompress((DATA / name).read_bytes(), wbits=31)
    except (OSError, zlib.error):
        raise ToolbudgetError(f"{DATA / name} is missing or damaged; reinstall toolbudget") from None
