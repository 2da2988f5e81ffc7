"""A user's own chat model, as a function from prompt to text."""

import json
import os
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from toolbudget.errors import ToolbudgetError

_OPENAI_URL = "https://api.openai.com/v1"
_ANTHROPIC_URL = "https://api.anthropic.com"
# Open models think aloud before they answer, often with drafts of the answer.
_REASONING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)


class ChatError(ToolbudgetError):
    """The chat model could not be reached, or refused.

    `retry` says whether trying again may help, and `of_prompt` whether another prompt might be answered.
    """

    def __init__(self, message: str, retry: bool = False, of_prompt: bool = False) -> None:
        super().__init__(message)
        self.retry, self.of_prompt = retry, of_prompt


def checked_key(key: str | None) -> str:
    """Checked here, since the HTTP client's own error would quote the key."""
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ChatError("the API key holds a line break or a character that is not ASCII")
    return key


class ChatModel:
    """An OpenAI-compatible or Anthropic endpoint. `api` is `openai` or `anthropic`.

    With neither `api` nor `base_url`, a `claude` model goes to Anthropic. The providers' usual variables
    (`OPENAI_API_KEY`, `OPENAI_BASE_URL` and their `ANTHROPIC_` twins) apply only when `base_url` is not given,
    so that a provider's key never goes to another host; `TOOLBUDGET_LLM_KEY` always applies.
    """

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 60,
        api: str | None = None,
    ) -> None:
        import httpx2

        if api not in (None, "openai", "anthropic"):
            raise ChatError(f"unknown API {api!r}; use openai or anthropic")
        self.model = model
        guess = base_url.startswith(_ANTHROPIC_URL) if base_url else model.startswith("claude")
        self._is_anthropic = api == "anthropic" if api else guess
        prefix, default_url = ("ANTHROPIC", _ANTHROPIC_URL) if self._is_anthropic else ("OPENAI", _OPENAI_URL)
        own_url = (os.environ.get(f"{prefix}_BASE_URL") or default_url).rstrip("/")
        url = (base_url or own_url).rstrip("/")
        key = (
            api_key or os.environ.get("TOOLBUDGET_LLM_KEY") or (url == own_url and os.environ.get(f"{prefix}_API_KEY"))
        )
        key = checked_key(key or None)
        if self._is_anthropic:
            self._url = f"{url.removesuffix('/v1')}/v1/messages"
            headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        else:
            self._url = f"{url}/chat/completions"
            headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._missing_key = f"{prefix}_API_KEY" if url == default_url and not key else None
        self._has_answered = False
        self._identity = model, self._url, key
        self._client = httpx2.Client(headers=headers, timeout=timeout)

    # Summaries are remembered by their writer, and a caller may well make a new one for each turn.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChatModel) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __call__(self, prompt: str) -> str:
        import httpx2

        if self._missing_key:
            raise ChatError(f"{self.model} needs a key: set {self._missing_key}, or give another endpoint's base URL")
        prompt = prompt.encode(errors="replace").decode()  # text cut in the middle of an emoji
        body: dict[str, Any] = {"model": self.model, "messages": [{"role": "user", "content": prompt}]}
        try:
            reply = self._client.post(self._url, json=body | ({"max_tokens": 4096} if self._is_anthropic else {}))
        except (httpx2.UnsupportedProtocol, httpx2.InvalidURL) as error:
            raise ChatError(f"the base URL of {self.model} must be an http or https URL: {error}") from error
        except httpx2.HTTPError as error:
            # An address that has never answered is more likely wrong than busy.
            retry = self._has_answered or not isinstance(error, httpx2.ConnectError)
            host = urlsplit(self._url).netloc.rpartition("@")[2]
            raise ChatError(f"cannot reach {self.model} at {host}: {error!r}", retry) from error
        self._has_answered = True
        if reply.is_error:
            status = reply.status_code
            # A 401 often quotes part of the key.
            detail = "check the API key" if status == 401 else reply.text[:300]
            retry, of_prompt = status in (408, 429) or status >= 500, status in (400, 413, 422)
            raise ChatError(f"{self.model} answered {status}: {detail}", retry, of_prompt)
        try:
            content = (reply.json() if self._is_anthropic else reply.json()["choices"][0]["message"])["content"] or ""
            text = content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
            return _REASONING.sub("", text)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ChatError(f"{self.model} did not answer in its API's shape: {error!r}") from error


def text_list(answer: str) -> list[str]:
    """The strings of the JSON list in a model's answer, whatever it wrote around it."""
    for opening in re.finditer(r'\[\s*"', answer):
        with suppress(ValueError, RecursionError):
            items, _ = json.JSONDecoder().raw_decode(answer, opening.start())
            return [item.strip() for item in items if isinstance(item, str) and item.strip()]
    return []
