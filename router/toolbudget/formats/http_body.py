"""The body of an operation's request, in its media type."""

import base64
import mimetypes
import re
from pathlib import PureWindowsPath
from typing import Any, NamedTuple
from urllib.parse import unquote

import httpx2

from toolbudget.errors import ToolCallError
from toolbudget.formats.http_operation import BINARY, FORM, JSON, HttpOperation, HttpParameter, essence, is_json
from toolbudget.formats.http_styles import as_json, as_text, escape, in_query, pairs
from toolbudget.tool import Json

_DATA_URL = re.compile(r"data:(?P<type>[\w.+-]+/[\w.+-]+)?(?P<settings>(?:;[^,\r\n]*+)?),", re.ASCII)
_FILE_NAME = re.compile(r"; *(?:file)?name=([^;]+)")
_REST_OF_SETTINGS = re.compile(r"[^:\r\n]{0,255};base64,", re.IGNORECASE)
_NOT_ESCAPED_TEXT = re.compile(r"%(?![0-9a-f]{2})|%0[0-8bef]|%1", re.IGNORECASE)  # a bare %, or a control character

_Part = tuple[str, tuple[str | None, bytes, str | None]]


class _Content(NamedTuple):
    data: bytes
    media_type: str | None
    file_name: str = ""


def write_body(operation: HttpOperation, arguments: Json) -> tuple[bytes, str] | None:
    """Its bytes and its Content-Type, or None if the request has no body."""
    given = [(operation.parameters[key], value) for key, value in arguments.items()]
    fields = [(one, value) for one, value in given if one.location == "field"]
    whole = next(((one, value) for one, value in given if one.location == "body"), None)
    if not (media_type := operation.body_type) or not (fields or whole or operation.needs_body):
        return None
    if is_json(media_type):
        return as_json(whole[1] if whole else {one.name: value for one, value in fields}).encode(), media_type
    if whole and not isinstance(whole[1], dict | None):
        content, stated, _ = _content(whole[0], whole[1])
        return content, (stated or BINARY) if "*" in media_type else media_type
    encodings = {one.name: one for one in operation.encodings}
    for name, value in (whole[1] or {}).items() if whole else ():
        fields.append((encodings.get(name) or HttpParameter(name, "field"), value))
    fields = [(one, value) for one, value in fields if value is not None]
    if essence(media_type) == FORM:
        written = (pair for one, value in fields for item in _items(one, value) for pair in _in_form(one, item))
        return "&".join(f"{escape(key)}={text}" for key, text in written).encode(), media_type
    return _multipart([part for one, value in fields for part in _parts(one, value)], essence(media_type))


def _items(field: HttpParameter, value: Any) -> list[Any]:
    """Unless it has a style, a list is the same field several times."""
    return value if isinstance(value, list) and not field.style else [value]


def _in_form(field: HttpParameter, value: Any) -> list[tuple[str, str]]:
    return in_query(field, value) if field.style else [(field.name, escape(as_text(value, field.media_type)))]


def _parts(field: HttpParameter, value: Any) -> list[_Part]:
    if field.style and not field.is_file:
        return [(key, (None, text.encode(), None)) for key, text in pairs(field, value, str)]
    parts: list[_Part] = []
    for item in value if isinstance(value, list) else [value]:
        content, media_type, file_name = _content(field, item)
        if field.is_file and isinstance(item, str):
            media_type = media_type or BINARY
            # Servers take a part for a file only if it has a file name.
            file_name = file_name or field.name + (mimetypes.guess_extension(media_type) or "")
            parts.append((field.name, (file_name, content, media_type)))
        else:
            parts.append((field.name, (None, content, media_type or (JSON if isinstance(item, dict | list) else None))))
    return parts


def _content(parameter: HttpParameter, value: Any) -> _Content:
    """A file is its text, or a `data:` URL, since arguments are JSON. It is never a path."""
    if not (parameter.is_file and isinstance(value, str)):
        return _Content(as_text(value, parameter.media_type).encode(), parameter.media_type)
    settings = url["settings"] if (url := _DATA_URL.match(value)) else ""
    is_base64, named = "base64" in map(str.strip, settings.lower().split(";")), _FILE_NAME.search(settings)
    if not url or not (url["type"] or is_base64 or named):
        return _Content(value.encode(), parameter.media_type)
    written = value[url.end() :]
    if named and not is_base64 and (settings.count('"') % 2 or _REST_OF_SETTINGS.match(written)):
        raise ToolCallError(f"the data: URL in {parameter.name} has a comma in its file's name: write it as %2C")
    try:
        data = base64.b64decode(written, validate=True) if is_base64 else _unescaped_text(written)
    except ValueError:
        cause = "is not valid base64" if is_base64 else "is not escaped text: write % as %25, or use base64"
        raise ToolCallError(f"the data: URL in {parameter.name} {cause}") from None
    # Some servers store a file under the name that it came with, folders and all.
    name = PureWindowsPath(unquote(named[1]).strip('"')).name if named else ""
    return _Content(data, url["type"] or parameter.media_type, name if name.strip(".") else "")


def _unescaped_text(written: str) -> bytes:
    """A model may leave `%` as it is, and decoding `%02d` or `%dan%` would then damage the file."""
    if _NOT_ESCAPED_TEXT.search(written):
        raise ValueError(written)
    return unquote(written, errors="strict").encode()


def _multipart(parts: list[_Part], media_type: str) -> tuple[bytes, str]:
    if not parts:
        return b"--empty--\r\n", f"{media_type}; boundary=empty"
    request = httpx2.Request("POST", "/", files=parts)
    return request.read(), f"{media_type};{request.headers['content-type'].partition(';')[2]}"
