"""OAuth for remote MCP servers. Only `sign_in` opens a browser; a connection uses and refreshes what it stored."""

import hashlib
import shlex
import shutil
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import (
    AuthContext,
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    ServerSettingsLookup,
    Tokens,
    UserAuth,
    authorize_in_browser,
)

from toolbudget.config import data_dir
from toolbudget.errors import InputError, ToolCallError
from toolbudget.sources.mcp_config import ServerEntry

_FILE_TIME_STEP = 2.0  # seconds, on the coarsest file systems
_NOT_RUN = (401, 403, 404)  # a refused token or a lost session, the only answers that the SDK acts on


class SignInError(OAuthError, ToolCallError):
    """As an `OAuthError` it fails one request and not the connection. It holds no token, so a model may see it."""


def auth_for(entry: ServerEntry) -> "ServerAuth | None":
    """None for a server that is local, or that has credentials of its own."""
    has_own = "@" in urlsplit(entry.url).netloc or any(key.lower() == "authorization" for key in entry.headers)
    return ServerAuth(entry) if entry.url and not (has_own or entry.api) else None


def sign_in_written_at(entry: ServerEntry) -> float | None:
    return _last_write(_folder_of(entry)) if entry.url else None


class ServerAuth(httpx2.Auth):
    def __init__(self, entry: ServerEntry) -> None:
        self._entry = entry
        self._folder = _folder_of(entry)
        self._issuer: str | None = None
        self._scopes = entry.oauth.scopes
        self._kept: dict[httpx2.URL, tuple[float, Tokens | None]] = {}
        """For each URL that the SDK has sent a request to, when the store had been written and what it held."""

    async def sign_in(self, more_scopes: Sequence[str] = ()) -> None:
        """Through the browser. Tokens that are stored stay until there are new ones."""
        try:
            tokens = await self._unconfigured.get_tokens()
            if self._entry.oauth.client_id and not tokens:
                self._issuer = (await self._unconfigured.discover()).authorization_server.issuer
            if more_scopes:
                usual = self._scopes or (tokens.scopes if tokens else (await self._user.discover()).scopes)
                self._scopes = tuple(dict.fromkeys((*(usual or ()), *more_scopes)))
            await authorize_in_browser(self._user)
        except PreRegistrationRequiredError:
            raise InputError(
                f"server {self._entry.name} takes only registered clients. Register one with its provider, with the "
                'redirect URI http://localhost:8765/callback, and add "oauth": {"clientId": "...", '
                '"callbackPort": 8765} to its entry; or give it a token under "headers"'
            ) from None
        except OAuthError as error:
            raise InputError(f"cannot sign in to {self._entry.name}: {self._entry.redact(str(error))}") from None

    async def sign_out(self) -> bool:
        """Delete the tokens, and say whether their issuer revoked them too."""
        try:
            if not (self._folder.exists() and await self._user.get_tokens()):  # a failed sign-in leaves a folder
                others = set(self._folder.parent.glob(f"{_digest(self._entry.url)}*")) - {self._folder}
                hint = ' with this "clientId"; name the entry that you signed in with, and its --config' * bool(others)
                raise InputError(f"you are not signed in to {self._entry.name}{hint}")
            return await self._user.delete_tokens()
        except OAuthError:  # the store is damaged, and removing it is the cure
            return False
        finally:
            if self._folder.exists():
                shutil.rmtree(self._folder)

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if not self._folder.exists():
            response = yield request
            if response.status_code == httpx2.codes.UNAUTHORIZED and "www-authenticate" in response.headers:
                raise SignInError(f'it answered HTTP 401; {self._advice()}, or give it a token under "headers"')
            return
        # The SDK opens SQLite and checks its settings for each request, which takes longer than the rest of a call.
        written_at, early = self._written_at(), None
        if self._add_kept_token(request, written_at):
            early = yield request
            if early.status_code not in _NOT_RUN:  # the call may have run, so no failure to refresh may hide its answer
                return
        sent_with = request.headers.get("authorization")
        try:
            tokens = await self._user.get_tokens() if written_at else None
            async with aclosing(self._user.async_auth_flow(request)) as flow:
                request = await anext(flow)
                if written_at:
                    self._kept[request.url] = written_at, tokens
                # A refusal says nothing of a token that has come since.
                has_new_token = request.headers.get("authorization") not in (sent_with, None)
                if early and not (has_new_token and Challenge.from_response(early, self._entry.url)):
                    request = await flow.asend(early)
                while True:
                    request = await flow.asend((yield request))
        except StopAsyncIteration:
            return
        except OAuthError as error:
            cause = self._entry.redact(str(error))
            if isinstance(error, AuthorizationRequiredError):
                lacking = error.challenge.scopes if error.challenge and error.challenge.insufficient_scope else ()
                raise SignInError(f"it needs a new sign-in ({cause}); {self._advice(lacking)}") from None
            raise SignInError(f"its sign-in cannot be used now: {cause}") from None

    def _add_kept_token(self, request: httpx2.Request, written_at: float | None) -> bool:
        """False if only the SDK can tell which token to send, if any."""
        kept_at, tokens = self._kept.get(request.url, (None, None))
        if not written_at or kept_at != written_at or (tokens and tokens.expires_soon):
            return False
        if tokens:
            request.headers["Authorization"] = f"Bearer {tokens.access_token}"
        return True

    def _written_at(self) -> float | None:
        """None while a second write to the store could still get the same time."""
        latest = _last_write(self._folder)
        return latest if latest and time.time() - latest > _FILE_TIME_STEP else None

    def _advice(self, scopes: Sequence[str] = ()) -> str:
        words = ["toolbudget", "login", *(self._entry.found_by or [self._entry.name])]
        return f"sign in with `{shlex.join([*words, *(f'--scope={scope}' for scope in scopes)])}`"

    @cached_property
    def _user(self) -> UserAuth:
        return self._open(self._settings)

    @cached_property
    def _unconfigured(self) -> UserAuth:
        return self._open(None)

    def _open(self, settings: ServerSettingsLookup | None) -> UserAuth:
        app = OAuthApp("toolbudget", store=FileOAuthStore(self._folder, encryption_key=None), server_settings=settings)
        return app.auth(self._entry.url, user_id="local")

    async def _settings(self, _: AuthContext) -> ServerSettings:
        given, client = self._entry.oauth, None
        # A client's secret goes only to the issuer of the first sign-in, whatever the server names later.
        if given.client_id and not self._issuer and (tokens := await self._unconfigured.get_tokens()):
            self._issuer = tokens.authorization_server.issuer
        if given.client_id and self._issuer:
            client = RegisteredClient(issuer=self._issuer, client_id=given.client_id, client_secret=given.client_secret)
        # A client that was registered by hand has one redirect URI. This is the form that Claude Code's have.
        fixed = f"http://localhost:{given.callback_port}/callback" if given.client_id else None
        return ServerSettings(
            client=client,
            scopes=self._scopes or None,
            redirect_uri=fixed or f"http://127.0.0.1:{given.callback_port}/{{issuer_hash}}/callback",
            allow_fixed_redirect_uri=bool(fixed),
        )


def _folder_of(entry: ServerEntry) -> Path:
    # A store for each server, so that a request to one that needs no sign-in opens none.
    # One for each registered client too: a refresh without its secret would end its sign-in.
    client = f"-{_digest(entry.oauth.client_id)}" if entry.oauth.client_id else ""
    return data_dir() / "sign-ins" / f"{_digest(entry.url)}{client}"


def _last_write(folder: Path) -> float | None:
    with suppress(OSError, ValueError):
        return max(file.stat().st_mtime for file in folder.iterdir())
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
