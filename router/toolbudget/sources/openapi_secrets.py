"""Mask what a config gives an API in secret, since an API may quote a key that it refuses, or repeat it in a link."""

import html
import re
from collections.abc import Mapping

from toolbudget.formats.http_operation import SecurityScheme
from toolbudget.formats.http_request import write_credential
from toolbudget.sources.mcp_config import ApiSettings
from toolbudget.sources.mcp_environment import SHORTEST_SECRET, in_masking_order

_MAY_BE_SECRET = re.compile("auth(?!or(?!i[sz]))|cookie|credential|key|pass|secret|token", re.IGNORECASE)
_KEY_OF_A_THING = re.compile(
    "(?!.*(?:access|api|app|auth|client|licen|pass|private|secret|token|user)).+key", re.IGNORECASE
)
_PLAIN_WORD = re.compile(r"[A-Z]{1,15}|[A-Z]?[a-z]{1,15}")


class Secrets:
    def __init__(self, api: ApiSettings, headers: Mapping[str, str], schemes: Mapping[str, SecurityScheme]) -> None:
        secrets = {value for name, value in headers.items() if _MAY_BE_SECRET.search(name)}
        secrets |= {str(value) for name, value in api.arguments.items() if _is_secret_argument(name, str(value))}
        for name, secret in api.credentials.items():
            secrets |= {secret, write_credential(name, schemes[name], secret)}
            if schemes[name].prefix == "Basic":
                user, _, password = secret.partition(":")
                has_key_as_user = len(password) < SHORTEST_SECRET and not _PLAIN_WORD.fullmatch(user)
                secrets.add(user if has_key_as_user else password)
        secrets |= {re.sub(r"^(?:Bearer|Basic|Token) ", "", secret) for secret in secrets}
        self._patterns = {secret: re.compile("".join(map(_spellings, secret))) for secret in in_masking_order(secrets)}

    def mask(self, text: str) -> str:
        for secret, pattern in self._patterns.items():
            text = pattern.sub("***", text.replace(secret, "***"))
        return text


def _is_secret_argument(name: str, value: str) -> bool:
    """A word such as that of `projectKey` is part of the ids that the model needs to read in answers."""
    is_an_id = _KEY_OF_A_THING.fullmatch(name) and _PLAIN_WORD.fullmatch(value)
    return bool(_MAY_BE_SECRET.search(name) and not is_an_id)


def _spellings(char: str) -> str:
    """As JSON, a URL or HTML may write it. The first form that fits is final, so a near miss costs no backtracking."""
    if char.isascii() and char.isalnum():
        return char
    code, in_url = ord(char), "".join(f"%{byte:02x}" for byte in char.encode(errors="replace"))
    forms = (
        f"\\u{code:04x}",
        f"\\{char}",
        in_url,
        f"&#{code};",
        f"&#x{code:x};",
        html.escape(char),
        char.replace(" ", "+"),
        char,
    )
    return f"(?>(?i:{'|'.join(map(re.escape, forms))}))"
