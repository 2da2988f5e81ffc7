"""What a tool acts on, takes and does, as a row of small numbers that arrays of tools can be compared by."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolbudget.effects import Effect, effect_of, is_verb
from toolbudget.ranking.weights import Floats, load_weights
from toolbudget.ranking.words import STOP_WORDS, split_name, split_words, stem, term_id
from toolbudget.tool import Tool
from toolbudget.walk import properties

Keys = NDArray[np.uint16]
"""Hashed words. Zero pads a row, and is no word's key."""
EFFECT_BUCKETS = 2**14
_PARAMETERS = 24
_ID_WORDS = frozenset("id ids no num nbr number code cd ref key uuid guid sku sid slug token handle".split())
_GLUED_ID = re.compile(r"(?<=\w{3})(?:id|no|nbr|num)$")
_QUERY_WORDS = frozenset("q query search term keyword keywords text name filter".split())
_IDENTIFIER = re.compile(r"\b[A-Za-z]+(?:[_.-][A-Za-z0-9]+|[A-Z][a-z]+)+\b")
_WIDTHS = {
    "nouns": 5,  # of the name, last first
    "noun_starts": 5,
    "id_nouns": 4,  # what its id parameters are ids of, the required ones first
    "id_starts": 4,
    "id_names": 4,
    "required_names": 4,
    "required_nouns": 3,  # of the required parameters that are not ids
    "parameter_names": 8,
    "description": 10,
    "mentions": 4,  # words of the description that may name another tool
    "name": 1,
}
TRAITS = (
    *("reads", "destroys", "is_marked_destructive", "searches", "gets", "creates"),
    *("required", "required_ids", "takes_query"),
)
_SCALE = 1_000  # traits are stored as whole numbers, beside the keys
WIDTH = sum(_WIDTHS.values()) + len(TRAITS)


class ToolOutline(NamedTuple):
    name: str
    description: str
    parameters: tuple[str, ...]
    required: tuple[str, ...]
    effect: Effect

    @classmethod
    def of(cls, tool: Tool) -> "ToolOutline":
        names, required = tuple(map(str, islice(properties(tool.schema), _PARAMETERS))), tool.schema.get("required")
        required = tuple(map(str, required[:_PARAMETERS])) if isinstance(required, list) else ()
        return cls(tool.name, tool.description, names, required, effect_of(tool))


class Profiles:
    """Each field has a row for each of its slots and a column for each tool, since short last axes are slow."""

    nouns: Keys
    noun_starts: Keys
    id_nouns: Keys
    id_starts: Keys
    id_names: Keys
    required_names: Keys
    required_nouns: Keys
    parameter_names: Keys
    description: Keys
    mentions: Keys
    name: Keys

    def __init__(self, columns: Keys) -> None:
        self._columns, start = columns, 0
        for field, width in _WIDTHS.items():
            setattr(self, field, columns[start : start + width])
            start += width
        self.traits: dict[str, Floats] = dict(zip(TRAITS, columns[start:] / np.float32(_SCALE), strict=True))

    @classmethod
    def join(cls, profiles: Sequence[bytes]) -> "Profiles":
        return cls(np.frombuffer(b"".join(profiles), np.uint16).reshape(-1, WIDTH).T.copy())

    def __getitem__(self, rows: NDArray[np.intp]) -> "Profiles":
        return Profiles(self._columns.take(rows, axis=1))

    @property
    def is_destructive(self) -> NDArray[np.bool_]:
        return (self.traits["is_marked_destructive"] > 0) | (self.traits["destroys"] > 0.5)


def found_in(keys: Keys, others: Keys) -> NDArray[np.bool_]:
    """For each slot of `keys`, whether any slot of `others` holds its word. The other axes broadcast."""
    return np.asarray((keys[:, None] == others).any(1) & (keys > 0))


@lru_cache(maxsize=50_000)
def word_key(word: str) -> int:
    return term_id(stem(word)) % 65_535 + 1


def start_key(word: str) -> int:
    """By its first letters, so that `pat` finds `patient`. The top five bits hold the initial alone."""
    return ord(word[0]) % 32 << 11 | term_id(word[:3]) % 2_047 + 1


@lru_cache(maxsize=50_000)
def name_key(name: str) -> int:
    """The same for `orderId`, `order_id` and `order_ids`."""
    return term_id("".join(split_words(name)).removesuffix("s")) % 65_535 + 1


def make_profile(tool: ToolOutline) -> bytes:
    words = split_name(tool.name).split()
    nouns = [word for word in reversed(words) if word.isalpha() and word not in STOP_WORDS | _ID_WORDS]
    nouns = [word for word in nouns if not is_verb(word)] or nouns
    parameters = dict.fromkeys([*tool.required, *tool.parameters])
    ids = {name: noun or (nouns or ["id"])[0] for name in parameters if (noun := _id_of(name)) is not None}
    plain = [word for name in tool.required if name not in ids for word in split_name(name).split()[-1:]]
    described = [word for word in split_words(tool.description[:200]) if word not in STOP_WORDS and not is_verb(word)]
    keys: dict[str, Iterable[int]] = {
        "nouns": map(word_key, nouns),
        "noun_starts": map(start_key, nouns),
        "id_nouns": map(word_key, ids.values()),
        "id_starts": map(start_key, ids.values()),
        "id_names": map(name_key, ids),
        "required_names": map(name_key, tool.required),
        "required_nouns": map(word_key, plain),
        "parameter_names": map(name_key, parameters),
        "description": dict.fromkeys(map(word_key, described)),
        "mentions": dict.fromkeys(map(name_key, _IDENTIFIER.findall(tool.description[:1_000]))),
        "name": [name_key(tool.name)],
    }
    reads, _, destroys = _effect_chances(tool)
    traits = (
        *(reads, destroys, *(tool.effect == effect for effect in ("destroy", "search", "read", "create"))),
        min(len(tool.required), 8),
        min(sum(name in ids for name in tool.required), _WIDTHS["id_names"]),
        any(name.lower() in _QUERY_WORDS for name in parameters),
    )
    row = [key for field, width in _WIDTHS.items() for key in [*keys[field], *[0] * width][:width]]
    return np.array([*row, *(trait * _SCALE for trait in traits)], np.uint16).tobytes()


@lru_cache(maxsize=50_000)
def _id_of(parameter: str) -> str | None:
    """What a parameter is the id of: nothing for a bare `id`, and None if it is no id."""
    *rest, last = split_name(parameter).split() or [""]
    if last in _ID_WORDS:
        return next((word for word in reversed(rest) if word not in _ID_WORDS), "")
    return noun if (noun := _GLUED_ID.sub("", last)) != last else None


def effect_cues(tool: ToolOutline) -> list[int]:
    name, described = split_name(tool.name).split() or [""], split_words(tool.description[:120])
    cues = [f"effect {tool.effect}", f"first {name[0]}", f"last {name[-1]}", f"end {name[-1][-3:]}"]
    cues += [f"plural {name[-1].endswith('s')}", f"required {min(len(tool.required), 3)}"]
    cues += [f"opens {word[:5]}" for word in described[:1]] + [f"takes {one.lower()}" for one in tool.parameters[:8]]
    cues += [word[:5] for word in name] + [f"says {word[:5]}" for word in described]
    return [term_id(cue) % EFFECT_BUCKETS for cue in set(cues)]


def _effect_chances(tool: ToolOutline) -> list[float]:
    """That it reads, writes and destroys. Unlike the verb lists of `effects`, this knows some jargon, and can err."""
    weights = load_weights("effects")
    odds = np.exp(weights["cues"][sorted(effect_cues(tool))].sum(0) + weights["bias"])
    return list((odds / odds.sum()).tolist())


_NO_KEYS = np.zeros(2**16, bool)


def key_mask(keys: Sequence[int] | Keys) -> NDArray[np.bool_]:
    """A lookup table that is True at these keys."""
    if not len(keys):  # as most are in a first turn, where a dozen new tables would empty the processor's cache
        return _NO_KEYS
    table = _NO_KEYS.copy()
    table[np.asarray(keys, np.intp)] = True
    table[0] = False  # the padding
    return table
