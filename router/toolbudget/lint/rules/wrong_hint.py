import re
from collections.abc import Iterator
from dataclasses import replace

from toolbudget.effects import CANNOT_BE_UNDONE, effect_of, is_read_only
from toolbudget.lint.rule import LintedTool, Rule, Violation
from toolbudget.lint.words import split_words, stems
from toolbudget.tool import Tool
from toolbudget.walk import properties

_SAYS_READ = re.compile(
    r"\W*(?:\w+ \| |this tool )?(?:get|list|search|find|read|fetch|retrieve|return|show|describe|count|look|quer)"
    r"(?:s|es|y|ies)?\b",
    re.IGNORECASE,
)
# Any of these, anywhere, may be the side effect that the hint is about.
_SIDE_EFFECT = re.compile(
    r"\b(?:creat|updat|delet|remov|writ|sav|stor|clos|send|mark|execut|consum|clear|charg|modif|chang|download|click"
    r"|start|reset|acknowledg|insert|lock|run)(?:e|es|s|y|ies|ing)?\b|\b(?:sql|actions?|credits?|side effects?)\b",
    re.IGNORECASE,
)
_MAY_WRITE = stems("action actions method operation command sql script mark save output filename")
_ERASES = stems("delete drop purge wipe erase destroy truncate shred overwrite")
_FOR_GOOD = re.compile(rf"\b(?:permanently|for good|{CANNOT_BE_UNDONE})\b", re.IGNORECASE)
_ADDS_UP = stems("append increment decrement toggle send")
_EACH_CALL = re.compile(
    r"\b(?:each|every) call (?:creates|adds|appends|sends|charges)\b|\bnot idempotent\b", re.IGNORECASE
)
_REACHES_OUT = re.compile(
    r"\bsearch(?:es)? the (?:web|internet)\b|\b(?:any|arbitrary) (?:url|website|web page)", re.IGNORECASE
)


def check(entry: LintedTool) -> Iterator[Violation]:
    tool = entry.tool
    if not isinstance(hints := tool.extras.get("annotations"), dict):
        return
    # The other hints mean nothing on a read-only tool, and false-read-only judges that claim.
    for hint, value, is_belied, cause in _CHECKS[-1:] if hints.get("readOnlyHint") is True else _CHECKS:
        if hints.get(hint) is value and is_belied(tool):
            yield Violation(entry, ("annotations", hint), f"has {hint}: {str(value).lower()}, but {cause}")
            return


def _only_reads(tool: Tool) -> bool:
    return bool(
        _SAYS_READ.match(tool.description)
        and not _SIDE_EFFECT.search(tool.description)
        and not any(_MAY_WRITE & stems(name) for name in properties(tool.schema))
        and is_read_only(replace(tool, extras={}))
    )


def _erases(tool: Tool) -> bool:
    """Taking a label off or a member out is easily undone, so "remove" and "cancel" alone are not enough."""
    is_final = _ERASES & stems(tool.name) or _FOR_GOOD.search(tool.description[:300])
    is_mild = re.search(
        r"\b(?:soft|trash|restore|recover|archive|drag)", f"{tool.name} {tool.description}", re.IGNORECASE
    )
    return bool(is_final and not is_mild) and effect_of(replace(tool, extras={})) == "destroy"


def _adds_up(tool: Tool) -> bool:
    is_guarded = "idempoten" in f"{tool.description} {[*properties(tool.schema)]}".lower()
    is_named = _ADDS_UP & stems(" ".join(split_words(tool.name)[:1])) and not is_guarded
    return bool(is_named or _EACH_CALL.search(tool.description))


_CHECKS = (
    ("destructiveHint", True, _only_reads, "its name and description say that it only reads"),
    ("readOnlyHint", False, _only_reads, "its name and description say that it only reads"),
    ("destructiveHint", False, _erases, "its name or description says that it deletes something"),
    ("idempotentHint", True, _adds_up, "a second call would do it again"),
    ("openWorldHint", False, lambda tool: bool(_REACHES_OUT.search(tool.description[:200])), "it reaches the open web"),
)

RULE = Rule(
    "wrong-hint",
    "warning",
    "A hint contradicts what the tool says that it does",
    "Correct the hint; clients go by it to ask the user, or to retry a call.",
    each_tool=check,
)
