"""A request, or a part of one, as the bytes that are sent."""

import json
from typing import Any

import msgspec

from toolbudget.errors import InputError
from toolbudget.formats.messages import plain


def write_json(data: Any) -> bytes:
    try:
        return msgspec.json.encode(data, enc_hook=_from_sdk)
    except (UnicodeEncodeError, InputError):  # msgspec refuses half of a surrogate pair, and subclasses of str or float
        return json.dumps(data, default=_from_sdk).encode()


def _from_sdk(value: object) -> Any:
    if (converted := plain(value)) is value:
        raise InputError(f"expected JSON or an SDK's own type, found {type(value).__name__} {value!r:.60}")
    return converted
