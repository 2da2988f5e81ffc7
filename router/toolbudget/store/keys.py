"""API keys. Only a key's hash is stored; a key is random, so a fast hash is enough."""

import hashlib
import json
import re
import secrets
import time
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from sqlalchemy import func, select

from toolbudget.catalog import Filter, matches
from toolbudget.errors import InputError
from toolbudget.store.database import Database
from toolbudget.store.definitions import decode
from toolbudget.store.errors import ConflictError, ForbiddenError, NotFoundError
from toolbudget.store.rows import read_registry, read_versions
from toolbudget.store.tables import keys

KeyScope = Literal["route", "write", "admin"]
SCOPES: tuple[KeyScope, ...] = get_args(KeyScope)
_NAME = re.compile(r"[\w.@-]{1,64}")
_REGISTRY_GLOB = re.compile(r"[\w.*?!\[\]-]+", re.ASCII)


@dataclass(frozen=True)
class Grant:
    """What a key may do. Each scope includes those before it."""

    name: str
    scope: KeyScope
    registries: tuple[str, ...] = ("*",)
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @cached_property
    def within(self) -> Filter | None:
        return Filter(self.include, self.exclude) if self.include or self.exclude else None

    def reaches(self, registry: str) -> bool:
        return any(fnmatchcase(registry, pattern) for pattern in self.registries)

    def allows(self, scope: KeyScope) -> bool:
        return SCOPES.index(self.scope) >= SCOPES.index(scope)

    def require(self, scope: KeyScope, registry: str) -> None:
        if not self.reaches(registry):
            raise ForbiddenError(f"this key is not for the registry {registry!r}")
        if not self.allows(scope):
            raise ForbiddenError(f"this needs a key with the {scope} scope, and this one has {self.scope}")

    def require_whole(self, scope: KeyScope, registry: str) -> None:
        self.require(scope, registry)
        if self.within:
            raise ForbiddenError("a key with a tool filter cannot act on a whole registry")


class StoredKey(NamedTuple):
    hash: str
    grant: Grant
    created: float
    revoked: float | None


def hash_key(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def create_key(database: Database, grant: Grant) -> str:
    """The key, which cannot be read back later."""
    _ = grant.within  # a mistyped filter is refused now, and not at each use of the key
    if not _NAME.fullmatch(grant.name):
        raise InputError(f"a key's name is 1 to 64 letters, digits and .@-_, not {grant.name!r:.80}")
    if grant.scope not in SCOPES:
        raise InputError(f"unknown scope {grant.scope!r}; use one of {', '.join(SCOPES)}")
    if grant.scope == "admin" and grant.within:
        raise InputError("an admin key acts on whole registries, so it cannot have a tool filter")
    for pattern in grant.registries:
        if not _REGISTRY_GLOB.fullmatch(pattern):
            raise InputError(f"no registry can be named {pattern!r:.80}; give each name or glob on its own")
    if not all(pattern.strip() for pattern in (*grant.include, *grant.exclude)):
        raise InputError("a key's tool filter cannot have an empty pattern")
    key = f"tb_{secrets.token_urlsafe(32)}"
    row = {"hash": hash_key(key), "name": grant.name, "grants": json.dumps(asdict(grant)), "created": time.time()}
    with database.lock("the keys"), database.writing() as connection:
        if connection.scalar(select(keys.c.name).where(keys.c.name == grant.name, keys.c.revoked.is_(None))):
            raise ConflictError(f"a key is already named {grant.name!r}; revoke it, or choose another name")
        connection.execute(keys.insert(), row)
    return key


def unmatched_patterns(database: Database, grant: Grant) -> list[str]:
    """The patterns of its filter that match no stored tool within its reach. A misspelt exclusion hides nothing."""
    patterns = [*grant.include, *grant.exclude]
    with database.reading() as connection:
        for name in filter(grant.reaches, read_versions(connection)):
            if patterns and (stored := read_registry(connection, name, ())):
                tools = decode(list(stored.definitions.values()))
                patterns = [pattern for pattern in patterns if not any(matches(tool, pattern) for tool in tools)]
    return patterns


def revoke_key(database: Database, name: str) -> None:
    """Its row stays, so that revoking the last key does not open the service to all."""
    with database.writing() as connection:
        change = keys.update().where(keys.c.name == name, keys.c.revoked.is_(None)).values(revoked=time.time())
        if not connection.execute(change).rowcount:
            raise NotFoundError(f"no key in use is named {name!r:.80}")


def list_keys(database: Database) -> list[StoredKey]:
    with database.reading() as connection:
        rows = connection.execute(select(keys).order_by(keys.c.created)).all()
    return [StoredKey(row.hash, _read_grant(row.grants), row.created, row.revoked) for row in rows]


def keys_version(database: Database) -> tuple[object, ...]:
    """Changes whenever a key is created or revoked."""
    with database.reading() as connection:
        return tuple(
            connection.execute(select(func.max(keys.c.created), func.count(), func.count(keys.c.revoked))).one()
        )


def _read_grant(text: str) -> Grant:
    fields = json.loads(text)
    return Grant(**fields | {name: tuple(fields[name]) for name in ("registries", "include", "exclude")})
