"""Send a request to an API, never beyond its base URL, and give the response as an MCP result."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress

import httpx2
from mcp_types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    TextContent,
)

from toolbudget.errors import ToolCallError
from toolbudget.formats.http_operation import BINARY, essence
from toolbudget.formats.http_request import is_under
from toolbudget.formats.http_styles import escape
from toolbudget.sources.openapi_secrets import Secrets

MAX_RESPONSE_BYTES = 16 * 2**20
_MAX_REDIRECTS = 5
_MAY_HAVE_RUN = "It may or may not have taken effect."
_USEFUL_HEADERS = ("Location", "Link", "Retry-After")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that models take


async def exchange(
    http: httpx2.AsyncClient, request: httpx2.Request, base: httpx2.URL, query_credentials: Mapping[str, str]
) -> tuple[httpx2.Response, bytes]:
    """The last response and its content. A redirect that leaves `base` or drops a write is that response."""
    cookie = request.headers.get("Cookie")
    for redirects in range(_MAX_REDIRECTS + 1):
        try:
            async with aclosing(await http.send(request, stream=True)) as response:
                http.cookies.clear()  # all clients share this one, so no call may leave a session to the next
                following = response.next_request
                if not following or _drops_a_write(response) or not is_under(following.url, base):
                    return response, await _read(response)
        except httpx2.HTTPError as error:  # its text may hold the URL, and so a credential
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) and not redirects:
                raise ToolCallError(f"the API cannot be reached ({type(error).__name__}); nothing was sent") from None
            raise ToolCallError(
                f"the request failed ({type(error).__name__}) and was not retried. {_MAY_HAVE_RUN}"
            ) from None
        request = following
        request.headers.pop("Cookie", None)
        request.headers.update({"Cookie": cookie} if cookie else {})
        if lost := [
            f"{escape(key)}={text}" for key, text in query_credentials.items() if key not in request.url.params
        ]:
            query = "&".join(filter(None, [request.url.query.decode(), *lost]))
            request.url = request.url.copy_with(query=query.encode())
    raise ToolCallError(f"the API redirected more than {_MAX_REDIRECTS} times")


def _drops_a_write(response: httpx2.Response) -> bool:
    """After 301 or 302 a client sends a GET, whose success would pass for the write's. Only 303 says that it ran."""
    following = response.next_request
    is_see_other = response.status_code == httpx2.codes.SEE_OTHER
    return following is not None and following.method != response.request.method and not is_see_other


async def _read(response: httpx2.Response) -> bytes:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            raise ToolCallError(
                f"the API answered HTTP {response.status_code} with more than {MAX_RESPONSE_BYTES // 2**20} MB; "
                "ask for less"
            )
    return bytes(content)


def failure(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=message)], is_error=True)


def result_of(
    response: httpx2.Response, content: bytes, declared_headers: Sequence[str], secrets: Secrets, advice: str
) -> CallToolResult:
    """The body as it came, so that JSON stays JSON. The status and headers go apart, where they say something."""

    def shown(text: str) -> TextContent:
        return TextContent(text=secrets.mask(text))

    names = {name.lower(): name for name in (*declared_headers, *_USEFUL_HEADERS) if name.lower() != "set-cookie"}
    head = [f"HTTP {response.status_code} {response.reason_phrase}".strip()]
    head += [f"{names[key]}: {value}" for key, value in response.headers.items() if key in names]
    if _drops_a_write(response):
        method = response.request.method
        head.append(f"The redirect was not followed, since the {method} would become a GET. {_MAY_HAVE_RUN}")
    elif response.next_request:
        head.append("The redirect was not followed, since it leaves the API's base URL.")
    head += [advice] if advice else []
    body = _body(response, content)
    if not response.is_success and isinstance(body, str):
        return CallToolResult(content=[shown("\n".join([*head, "", body]).strip())], is_error=True)
    blocks = [shown(body) if isinstance(body, str) else body] if content else []
    if not content or len(head) > 1 or response.status_code not in (200, 201):
        blocks.append(shown("\n".join(head)))
    return CallToolResult(content=blocks, is_error=not response.is_success)


def _body(response: httpx2.Response, content: bytes) -> str | ContentBlock:
    media_type = essence(response.headers.get("Content-Type", BINARY))
    is_media = media_type in _IMAGES or media_type.startswith("audio/") or media_type == "application/pdf"
    with suppress(UnicodeError, LookupError):
        is_text = media_type.startswith("text/") or media_type.endswith(("json", "xml")) or response.is_error
        errors = "backslashreplace" if is_text else "strict"
        if not content or not is_media:
            text = content.decode(response.charset_encoding or "utf-8-sig", errors)
            if "\0" not in text:
                return text
    data = base64.b64encode(content).decode()
    if media_type in _IMAGES:
        return ImageContent(data=data, mime_type=media_type)
    if media_type.startswith("audio/"):
        return AudioContent(data=data, mime_type=media_type)
    uri = f"response:{response.request.url.raw_path.decode().partition('?')[0]}"
    return EmbeddedResource(resource=BlobResourceContents(uri=uri, mime_type=media_type, blob=data))
