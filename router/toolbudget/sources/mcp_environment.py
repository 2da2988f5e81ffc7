"""What a server's process inherits from ours, and which of the things that it is given are secret."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from mcp.client.stdio import get_default_environment

# Beyond the SDK's list: the locale, the project that Claude Code names to every server,
# and what `npx` and `uvx` need to download a server on a company's network.
_ALSO_NEEDED = re.compile(
    r"LANG|LC_(?:ALL|CTYPE)|TZ|TMPDIR|(?i:(?:HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS"
    r"|CLAUDE_PROJECT_DIR"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASS|CREDENTIAL|(?:KEY|_PAT|_DSN|DATABASE_URL)$", re.IGNORECASE)
SHORTEST_SECRET = 6
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*+:)[^/@\s]++@")
# Bridges to remote servers print the URL and the headers that they were given.
_URL_SECRET = re.compile(
    r"([?&][\w.-]{0,40}(?:key|token|secret|password|auth|sig|signature)=)[^&\s\"']++", re.IGNORECASE
)
_BEARER = re.compile(r"(\bBearer |(?i:authorization)\W{1,5}Basic )(?!tokens?\b)[\w.~+/=-]{6,}+")


def inherited(command: Sequence[str] = ()) -> dict[str, str]:
    """What any process needs, and the variables that `command` names, as `docker run -e NAME` does."""
    named = set(re.findall(r"\w+", " ".join(command)))
    return get_default_environment() | {
        key: value
        for key, value in os.environ.items()
        if key in named or (_ALSO_NEEDED.fullmatch(key) and "@" not in value)  # a proxy's URL may hold a password
    }


def secrets_in(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """A secret may go by any name, so all count but paths, plain words and what any process gets."""
    options, common = [*pairwise(command), *(word.partition("=")[::2] for word in command)], inherited()
    given = {value for key, value in options if key.startswith("-") and "=" not in key and _SECRET.search(key)}
    given |= {
        value
        for key, value in env.items()
        if _SECRET.search(key)
        or (key not in common and not value.isalpha() and not value.startswith(("/", "./", "~/")))
    }
    return in_masking_order(given)


def in_masking_order(secrets: Iterable[str]) -> list[str]:
    """Longest first, since one may hold another. One that is short enough to match ordinary text is left out."""
    return sorted((secret for secret in secrets if len(secret) >= SHORTEST_SECRET), key=len, reverse=True)


def redact(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    for pattern in (_URL_SECRET, _BEARER):
        text = pattern.sub(r"\1***", text)
    return _URL_PASSWORD.sub(r"\1***@", text)
