"""What a provider bills for: pieces of text, and counts of the things that it wraps in tokens of its own."""

import string
from collections import defaultdict
from dataclasses import dataclass, field

Features = dict[str, float]

_CLASSES = {
    "lower_case": string.ascii_lowercase.encode(),
    "upper_case": string.ascii_uppercase.encode(),
    "digits": string.digits.encode(),
    "spaces": b" \t",
    "newlines": b"\n",
    "underscores": b"_",
    "quotes": b'"',
    "punctuation": string.punctuation.encode(),
    # The first byte of a UTF-8 character gives its length, which tells scripts apart well enough.
    "two_byte_characters": bytes(range(0xC0, 0xE0)),
    "indic_characters": b"\xe0",
    "three_byte_characters": bytes(range(0xE1, 0xF0)),
    "four_byte_characters": bytes(range(0xF0, 0x100)),
}
CHARACTER_CLASSES = tuple(_CLASSES)
_CLASS_OF_BYTE = bytes(
    next((at for at, members in enumerate(_CLASSES.values()) if byte in members), 255) for byte in range(256)
)


@dataclass
class Tally:
    texts: list[str] = field(default_factory=list)
    things: Features = field(default_factory=lambda: defaultdict(float))


def character_counts(text: str) -> Features:
    """These correct o200k_base's count towards that of a vocabulary which we cannot run."""
    classes = text.encode(errors="replace").translate(_CLASS_OF_BYTE)
    return {name: classes.count(at) for at, name in enumerate(CHARACTER_CLASSES)}
