"""What a provider bills for: pieces of text, and counts of the things that it wraps in tokens of its own."""

from collections import defaultdict
from dataclasses import dataclass, field

Features = dict[str, float]

# Characters that o200k_base merges with their neighbours, and that other vocabularies keep apart.
CHARACTER_CLASSES = {"digits": "0123456789", "newlines": "\n", "underscores": "_"}


@dataclass
class Tally:
    texts: list[str] = field(default_factory=list)
    things: Features = field(default_factory=lambda: defaultdict(float))


def character_counts(text: str) -> Features:
    return {name: sum(map(text.count, characters)) for name, characters in CHARACTER_CLASSES.items()}
