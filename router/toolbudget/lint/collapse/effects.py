"""Judge what a tool does, from its name, text, parameters and annotations.

Only a tool that is recognised as a read or as a mild write may merge. Any sign of danger outweighs every other sign.
"""

import re
from itertools import pairwise
from typing import Literal

from toolbudget.effects import TAKES_ALL_AWAY
from toolbudget.lint.prose.cues import has_foreign_words
from toolbudget.lint.trim.noise import name_at
from toolbudget.lint.words import split_words, stem, stems
from toolbudget.tool import Json, Tool
from toolbudget.walk import walk

_READS = stems(
    """get list search find read fetch retrieve show describe view lookup query count diff inspect browse
    calculate compute estimate preview compare explain"""
)
_EDITS = stems("create add update edit set patch insert append rename assign")
_WRITES = _EDITS | stems("import export upload manage")
BATCH_WORDS = frozenset({"batch", "bulk", "multi", "multiple", "many"})
# Changes that are neither mild nor sure to be dangerous: enough to doubt that a tool only reads.
_OTHER_CHANGES = stems(
    """write save upload send submit publish deploy execute exec invoke trigger start restart launch install apply
    modify move import sync generate register approve reject enable upsert mark ack acknowledge claim acquire"""
)
# How the description of a read, or of a mild write, may open.
_SAYS_READ = _READS | stems("return display provide give check enumerate obtain access look load report gather")
_SAYS_WRITE = _WRITES | stems("change modify register record save store define make attach schedule log mark new")
_DESTROYS = stems(
    """delete del remove rm destroy drop purge wipe erase truncate clear flush prune discard trash shred evict expunge
    cancel abort terminate kill stop halt shutdown void revoke invalidate expire reset revert rollback restore rotate
    overwrite replace force rebase merge squash archive uninstall unpublish unlink detach deactivate disable suspend
    ban kick deprovision decommission teardown cleanup pop dequeue consume drain logout unsubscribe redact anonymize
    deletion removal cancellation termination revocation destruction retire dismiss forget burn unset
    destruct reformat reimage rebuild offboard"""
)
_SPENDS = stems(
    """pay charge refund transfer withdraw deposit buy sell purchase checkout debit spend donate remit disburse swap
    redeem settle liquidate stake bid wager"""
)
_MONEY = _SPENDS | stems(
    """payment payout payee payroll money cash fund credit invoice bill billing price pricing cost fee amount currency
    balance wallet bank iban card transaction trade loan withdrawal remittance disbursement donation tip wire salary
    cent usd eur dollar subscription booking reservation budget expense coupon voucher reimbursement chargeback
    crypto coin bitcoin btc eth bet pledge rent rental fare postage prepaid topup cashout autopay earning mint tier
    upgrade downgrade renew renewal deduct borrow lend"""
)
_ENDS = stems("close decline reject deny empty ttl retention")  # as a write; a read may well list what is closed
_ORDERS = stems("order position plan seat ticket book reserve")  # money in a tool's name, but ordinary in prose
_RIGHTS = stems("admin permission privilege role password secret access policy")  # granting these is no mild write
_PROGRAMS = stems("sql command cmd script statement shell mutation graphql cypher pipeline")
_STAGES = stems("pipeline")  # a program in a database read, but a plain noun in a write
_HARMFUL = _DESTROYS | _MONEY | _ENDS | stems("paid sold bought")
_CHANGES = _EDITS | _OTHER_CHANGES | _SPENDS
_ALSO_CHANGES = (_DESTROYS | {"mark"}) - stems("merge archive force")  # as a read's parameter; these three filter
_HARM = re.compile(
    rf"\b(?:(?:delet|destro|eras|wip|purg|cancel|refund|charg|overwrit)(?:e|es|y|ys|s|ing)?|{TAKES_ALL_AWAY})\b",
    re.IGNORECASE,
)
_MONEY_NAME = re.compile(r"payment|payout|invoice|refund|charge|subscription", re.IGNORECASE)
_SWITCHES = stems("action method operation op mode command verb")
_LEAD_INS = frozenset(split_words("this tool endpoint function api use to will it")) | BATCH_WORDS
_ACTIVE_VERB = re.compile(r"(?:^\W*|\b(?:and|or|then|also|it|will) )(\w+)")
_FINAL = re.compile(
    r"\b(?:permanent|irreversib|irrevocab|unrecoverab|destructi|undone|dangerous|no undo|for good|forever|data loss"
    r"|(?:is|are|be|gets?) (?:lost|gone|deleted|removed|erased|destroyed|wiped|purged|dropped|discarded|overwritten"
    r"|cancell?ed|voided|revoked|charged|billed|debited|paid|refunded|consumed|cleared)"
    r"|(?:call|take|power|shut|write)s? (?:it |them )?(?:off|down)\b|money back|frees? (?:it|them)\b)"
)


MergeEffect = Literal["read", "write", "dangerous", "unknown"]


def effect_of(tool: Tool) -> MergeEffect:
    words = [stem(word) for word in split_words(tool.name)]
    hints = tool.extras.get("annotations")
    hints = hints if isinstance(hints, dict) else {}
    if hints.get("destructiveHint") is True or _DESTROYS.intersection(words):
        return "dangerous"
    if (verb_at := find_verb(tool)) < 0:
        return "unknown"
    said = _verbs(tool.description, "ing")
    if _DESTROYS & said or _FINAL.search(tool.description.lower()):
        return "dangerous"
    if words[verb_at] in _READS:
        is_said = not tool.description.strip() or _opens_with(tool, _SAYS_READ)
        is_read = is_said and hints.get("readOnlyHint") is not False and _only_reads(tool, words, verb_at)
        return "read" if is_read else "unknown"
    said |= _verbs(f"{tool.name} {tool.description}", "ed")
    if _MONEY_NAME.search(tool.name):  # run together, as in create_paymentintent
        return "dangerous"
    if (_ORDERS | _RIGHTS) & set(words) or _HARMFUL & {*words, *said} or _has_dangerous_parameter(tool.schema):
        return "dangerous"
    if words[verb_at] == stem("manage") and not _names_its_actions(tool):
        return "unknown"
    # What a write does must be readable, since its name alone may hide it.
    is_clear = (
        _opens_with(tool, _SAYS_WRITE) and not has_foreign_words(tool.description) and not hints.get("readOnlyHint")
    )
    return "write" if is_clear else "unknown"


def _names_its_actions(tool: Tool) -> bool:
    """To manage may be to delete, unless the tool says what it can do."""
    switches = (node for at, node in walk(tool.schema) if stems(name_at(at)) & _SWITCHES)
    told = (f"{node.get('description', '')} {' '.join(_choices(node))}" for node in switches)
    return not (_EDITS | _READS).isdisjoint(stems(" ".join([tool.description, *told])))


def _opens_with(tool: Tool, verbs: frozenset[str]) -> bool:
    """No list of harms is complete, so the description must itself name a harmless action, and do so at once."""
    words = [word for word in split_words(tool.description[:100]) if word not in _LEAD_INS]
    return not verbs.isdisjoint(map(stem, words[:2]))


def _verbs(text: str, ending: str) -> frozenset[str]:
    """Stems, with those of the verbs behind forms such as `cancelled` or `removing`."""
    found = stems(text)
    return found.union([word[: -len(ending) - cut] for word in found if word.endswith(ending) for cut in (0, 1)])


def find_verb(tool: Tool) -> int:
    """The place of a read or a mild write among the words of the name, or -1.

    After a prefix the description must agree, since in `shred_list` the word is a noun.
    """
    words = [stem(word) for word in split_words(tool.name)]
    server = [stem(word) for word in split_words(tool.server or "")]
    start = len(server) if words[: len(server)] == server and len(words) > len(server) else 0
    at = next((at for at in range(start, len(words)) if words[at] in _READS or words[at] in _WRITES), -1)
    if at < 0 or set(words[:at]) <= {*server, *map(stem, BATCH_WORDS)}:
        return at
    opening = stems(" ".join([word for word in split_words(tool.description[:100]) if word not in _LEAD_INS][:1]))
    return at if opening & (_READS | {"return"} if words[at] in _READS else _WRITES) else -1


def _only_reads(tool: Tool, words: list[str], verb_at: int) -> bool:
    # In `get_refund` the second word is a noun. In `refund_query` and `get_or_create` it is not.
    verbs = {*words[:verb_at], *(after for word, after in pairwise(words) if word in ("and", "or"))}
    if _CHANGES & (verbs | stems(" ".join(_ACTIVE_VERB.findall(tool.description)))):
        return False
    if re.search(r"\b(?:charges|bills|debits|costs|spends|pays)\b (?:the|you|a|an|\d|\$|one)", tool.description, re.I):
        return False
    for pointer, node in walk(tool.schema):
        name = split_words(name_at(pointer))
        if name and (stem(name[-1]) in _PROGRAMS or stem(name[0]) in _ALSO_CHANGES):
            return False
        if name and stem(name[-1]) in _SWITCHES and (_CHANGES | _DESTROYS) & stems(" ".join(_choices(node))):
            return False
    return not (words[verb_at] == "query" and "sql" in stems(tool.description))


def _has_dangerous_parameter(schema: Json) -> bool:
    for pointer, node in walk(schema):
        # A state such as `cancelled` or `archived` does what its verb does.
        verbs = _verbs(" ".join([name_at(pointer), *_choices(node)]), "ed")
        text = str(node.get("description", "")).lower()
        if verbs & _HARMFUL or verbs & _PROGRAMS - _STAGES or _FINAL.search(text) or _HARM.search(text):
            return True
    return False


def _choices(node: Json) -> list[str]:
    enum = node.get("enum")
    return [value for value in (*(enum if isinstance(enum, list) else ()), node.get("const")) if isinstance(value, str)]
