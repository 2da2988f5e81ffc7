"""The form that a URI takes where two servers use the same one: `toolbudget://SERVER/URI`."""

import glob
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from mcp import InvalidUriTemplate, UriTemplate

from toolbudget.providers.values import write_json

SCHEME = "toolbudget://"
_MAY_HOLD_SLASH = re.compile(r"\{[+#/]|\*\}")


def qualified(server: str, uri: str) -> str:
    """The server's own text is kept as it is, so that a template still expands."""
    return f"{SCHEME}{quote(server, safe='', errors='replace')}/{uri}"


def own_uri(server: str, value: Any) -> Any:
    """`value` as that server knows it, if it is one of its qualified URIs."""
    return value.removeprefix(qualified(server, "")) if isinstance(value, str) and value.startswith(SCHEME) else value


def with_own_uris(server: str, value: Any) -> Any:
    """Arguments as that server knows them. Few hold such a URI, and writing them is far quicker than walking them."""
    return _each_as_own_uri(server, value) if SCHEME.encode() in write_json(value) else value


def _each_as_own_uri(server: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _each_as_own_uri(server, item) for key, item in value.items()}
    return [_each_as_own_uri(server, item) for item in value] if isinstance(value, list) else own_uri(server, value)


def fits(uri: str, template: str) -> bool:
    """Loosely: a variable stands for any text. The server has the last word."""
    return fnmatchcase(uri, _as_glob(template))


def expansions(template: str, values: Mapping[str, str]) -> set[str]:
    """With and without escapes, since a filter's pattern may be written either way. An invalid one has none."""
    try:
        uri = UriTemplate.parse(template).expand(values)
    except InvalidUriTemplate:
        return set()
    return {uri, unquote(uri)}


def closest(uri: str, templates: Iterable[str]) -> list[str]:
    """The templates that give it. A plain variable holds no slash, unless no template fits without one."""
    fitting = [one for one in templates if fits(uri, one)]
    return [one for one in fitting if _MAY_HOLD_SLASH.search(one) or one.count("/") == uri.count("/")] or fitting


@lru_cache(10_000)
def _as_glob(template: str) -> str:
    return "*".join(map(glob.escape, re.split(r"\{[^{}]*\}", template)))
