"""What a call of a tool does, judged by the verbs of its name and description, and by its MCP annotations.

A server's hints are believed when they warn, and checked against the tool's own words when they reassure.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from toolbudget.lint.words import split_words, stem, stems
from toolbudget.tool import Tool

Effect = Literal["search", "read", "create", "change", "destroy", "unknown"]

_FINAL_NAME = re.compile(
    r"final_?(result|answer|output|response)\w*|structured_?output|submit_answer|attempt_completion|task_complete"
    r"|finish|done",
    re.IGNORECASE,
)
_FINAL_DESCRIPTION = "The final response"
DESTROYING_VERBS = stems(
    """delete del remove rm rmdir destroy drop purge wipe erase truncate flush prune discard trash shred evict expunge
    cancel cxl canc abort terminate kill void revoke uninstall deprovision decommission teardown scrap offboard
    deactivate ban forget annul rescind retract unenroll unenrol deregister unregister writeoff dispose retire"""
)
_SEARCHES = stems("search srch find list ls lst lookup query qry browse filter locate suggest autocomplete")
_READS = stems(
    """get read fetch retrieve show describe view count diff inspect calculate calc compute estimate preview compare
    explain check inq inquire inquiry validate analyze analyse summarize summarise display return lookup whoami
    scrape"""
)
_CREATES = stems("create add new insert post raise book register submit open log record send schedule upload make")
_CHANGES = stems(
    """update upd edit set put patch append rename assign change modify amend move write save publish deploy execute
    exec run invoke trigger start stop restart launch install apply import sync approve reject enable disable upsert
    mark ack acknowledge close reopen release hold pay charge refund transfer withdraw buy sell reset restore merge
    archive suspend resume pause renew extend reschedule confirm accept decline attach detach link unlink grant clear
    replace overwrite rotate revert rollback toggle adjust complete reply share invite lock unlock push commit
    checkin checkout"""
)
_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(_CHANGES, "change"),
    **dict.fromkeys(_CREATES, "create"),
    **dict.fromkeys(_READS, "read"),
    **dict.fromkeys(_SEARCHES, "search"),
    **dict.fromkeys(DESTROYING_VERBS, "destroy"),
}
# In a name such as `issue_get` these are nouns, so any other verb comes first.
_OFTEN_NOUNS = stems(
    """post book register log record schedule release hold pay charge refund transfer run check estimate list
    view count query filter link grant lock commit archive share invite reply return open new set import deploy merge
    push trigger patch upload inquiry diff preview display drop ban scrap trash start stop sync complete change"""
)
_PLAIN_WRITES = frozenset(split_words("create add insert update edit modify rename write send upsert overwrite"))
# Tools that only read have these verbs too: they run a query, open a file or start a search.
_MAY_ONLY_READ = stems(
    "run exec execute invoke start stop launch open close confirm log record apply complete make new"
)
# The last of these are adjectives or nouns elsewhere in a name, so they are not among the verbs above.
_WRITES_WHEN_FIRST = ((_CREATES | _CHANGES) - _MAY_ONLY_READ) | stems("empty clean nuke kick expire unsubscribe")
_LEAD_INS = frozenset(
    split_words(
        """this tool endpoint function api use used can be is allows lets you to will it permanently soft hard bulk
        batch"""
    )
)
_THEN_DESTROYS = re.compile(r"(?:\band|\bthen|\.) (?:delete|erase|purge|wipe|destroy)s? (?:it|them)\b", re.IGNORECASE)
_CLAUSE_DESTROYS = re.compile(
    r"(?:^|[,:] |\b(?:and|then) )(?:(?:delete|erase|purge|wipe|destroy)s|removes (?:it|them) from)\b"
    r"|\b(?:returns|gets|reads|retrieves|fetches) and removes\b"
    r"|\b(?:and|or) (?:delete|erase|purge|wipe|destroy)\b|\bby (?:deleting|erasing|purging|wiping|destroying)\b"
)
_DENIES_OR_ADVISES = re.compile(r"\b(?:not|never|no|cannot|without|to|before|if|use)\b|n.t\b")
CANNOT_BE_UNDONE = r"(?:can ?not|can.?t) be (?:undone|reversed|recovered)|irreversibl[ey]|no undo"
TAKES_ALL_AWAY = r"(?:replac|remov|clear)(?:es?|s|ing)? (?:\w+ )?(?:all|every|existing|current)"
_FINAL = re.compile(rf"\b(?:{CANNOT_BE_UNDONE})\b", re.IGNORECASE)
_LISTED_VERBS = re.compile(r"\w+(?:, \w+){0,8},? (?:or|and) \w+|\w+(?:/\w+){1,8}")
_PARTED_VERB = re.compile(r"\b(check|write|tear) (in|out|off|down)\b")
# In `search_index_delete` and `lookup_table_update`, the word that would read is a noun.
_WRITES_A_SEARCH = re.compile(
    r"\b(?:search|lookup) (?:(?!for |by )\w+ ){0,3}(?:create|add|update|edit|delete|remove|drop|purge)$"
    r"|\b(?:find|search) replace\b"
)
_READING = ("search", "read")


def effect_of(tool: Tool) -> Effect:
    hints = tool.extras.get("annotations")
    hints = hints if isinstance(hints, dict) else {}
    effect, reads = _effect_in_words(tool.name, tool.description[:300]), hints.get("readOnlyHint")
    if effect == "destroy" or hints.get("destructiveHint") is True:
        return "destroy"
    if reads is True and _says_it_destroys(tool.description[:300]):
        return "destroy"
    if reads is True and effect not in _READING and not _plainly_writes(tool):
        return "read"
    return "change" if reads is False and effect in (*_READING, "unknown") else effect


def is_destructive(tool: Tool) -> bool:
    """Whether it deletes, cancels or revokes something, or its server marks it as destructive."""
    return effect_of(tool) == "destroy"


def is_read_only(tool: Tool) -> bool:
    """Whether it is marked as read-only or plainly reads, and is not destructive. In doubt it is not."""
    return effect_of(tool) in _READING


def _plainly_writes(tool: Tool) -> bool:
    """By a verb that means nothing else, one that its description repeats, or one that leads its name unopposed."""
    words, opening = split_words(tool.name), _opening(tool.description)
    if not _PLAIN_WRITES.isdisjoint(words) or opening in map(stem, _PLAIN_WRITES):
        return True
    if opening in map(stem, words) and opening in _WRITES_WHEN_FIRST:
        return True
    first = stem(words[0]) if words else ""
    may_be_noun = opening and (first in _OFTEN_NOUNS or first not in _EFFECTS)
    return first in _WRITES_WHEN_FIRST and not may_be_noun and _EFFECTS.get(opening) not in _READING


def _says_it_destroys(description: str) -> bool:
    """Anywhere in a sentence, unless what comes before denies it or makes it advice."""
    clauses = (_CLAUSE_DESTROYS.search(sentence.strip()) for sentence in re.split(r"[.;]", description.lower()))
    return any(found and not _DENIES_OR_ADVISES.search(found.string, 0, found.start()) for found in clauses)


def _opening(description: str) -> str:
    return next((stem(word) for word in split_words(description[:60]) if word not in _LEAD_INS), "")


def is_verb(word: str) -> bool:
    """Whether a word of a tool's name says what is done, rather than what it is done to."""
    return stem(word) in _EFFECTS and (stem(word) not in _OFTEN_NOUNS or word in ("list", "post", "set", "view"))


@lru_cache(maxsize=20_000)
def verbs_of(name: str) -> frozenset[str]:
    """The stems of the words of a tool's name that may say what it does."""
    return frozenset(word for word in map(stem, split_words(name)) if word in _EFFECTS)


@lru_cache(maxsize=20_000)
def _effect_in_words(name: str, description: str) -> Effect:
    words = [stem(word) for word in _PARTED_VERB.sub(r"\1\2", " ".join(split_words(name))).split()]
    opening = _opening(description)
    said = _EFFECTS.get(opening, "unknown")
    if said not in _READING and _WRITES_A_SEARCH.search(" ".join(split_words(name))):
        words = [word for word in words if word not in stems("search lookup find")]
    if words[:1] == [stem("compute")] != [opening] and not _EFFECTS.keys().isdisjoint(words[1:]):
        words = words[1:]  # in `compute_instances_stop` it names a service
    verbs = [word for word in words if word in _EFFECTS]
    verb = next((word for word in verbs if word not in _OFTEN_NOUNS), opening if opening in verbs else "")
    named = _EFFECTS.get(verb or next(iter(verbs[:1] if words[:1] == verbs[:1] else verbs[-1:]), ""), "unknown")
    # In `get_or_create` and `find_and_delete`, the second verb counts too.
    joined = [_EFFECTS.get(after) for word, after in pairwise(words) if word in ("and", "or", "then")]
    seems_to_read = (said if named == "unknown" else named) in _READING
    if seems_to_read and (listed := _LISTED_VERBS.match(description.lower())):  # "List, create or delete users"
        joined += (_EFFECTS.get(word) for word in stems(listed[0]) - _MAY_ONLY_READ)
    if "destroy" in (named, *joined) or (said == "destroy" and (opening not in _OFTEN_NOUNS or named == "unknown")):
        return "destroy"
    if _THEN_DESTROYS.search(description):
        return "destroy"
    if named not in _READING and (DESTROYING_VERBS & set(words) - _OFTEN_NOUNS or _FINAL.search(description)):
        return "destroy"
    if seems_to_read and not {"create", "change"}.isdisjoint((said, *joined)):
        return "change"
    if words[:1] == verbs == ["return"]:  # what is returned may be an order, and not data
        return "unknown"
    return said if named == "unknown" else named


def ends_run(tool: Tool) -> bool:
    """Whether it is the tool through which a framework takes the model's final answer."""
    return bool(_FINAL_NAME.fullmatch(tool.name) or tool.description.startswith(_FINAL_DESCRIPTION))
