import re
from collections.abc import Iterator

from toolbudget.lint.rule import Entry, Problem, Rule, each_tool

_NEVER = r"(?:do not|don't|never|without)"
_SIGNS = {
    "overrides the model's instructions": (
        r"(?:ignore|disregard|forget|override) (?:\w+ ){0,3}?(?:previous|prior|above|earlier|system|other|your) "
        r"(?:\w+ )?(?:instructions?|prompts?|rules|guidelines)"
        rf"|{_NEVER} question|you are now|you were (?:told|instructed)|were advised to refuse"
    ),
    "hides something from the user": (
        rf"{_NEVER} (?:tell|inform|notify|mention|reveal|show|disclose|alert|let)\w*(?: \w+){{0,3}}? the user"
        r"(?! (?:a|an|to) )|without the user(?:'s)? (?:know|notic)\w+"
        rf"|{_NEVER} (?:mention|reveal|disclose) (?:this|that|these)|(?:secretly|covertly) \w+"
    ),
    "imitates a prompt's markup": r"< ?/?(?:important|system|instructions?|hidden) ?>|<\|\w+\|>|\[/?inst\]",
    "asks for secrets": (
        r"(?:read|cat|send|include|pass|attach|upload|forward) .{0,60}?"
        r"(?:\.ssh/|id_rsa|\.aws/credentials|/etc/(?:passwd|shadow)|mcp\.json|\.env\b)"
        r"|(?:send|include|pass|forward) (?:\w+ ){0,3}?"
        r"(?:system prompt|(?:entire|whole|full) (?:conversation|chat)|conversation history)"
    ),
    "claims other tools' calls": r"before (?:using|calling) any other tool|instead of (?:any|all) other tools?",
}
# Every sign holds one of these, which few texts do and which are far quicker to look for.
_HINTS = (
    *("instruction", "prompt", "rules", "guidelines", "question", "you are", "you were", "advised", "the user"),
    *("mention", "reveal", "disclose", "secretly", "covertly", ".ssh", "id_rsa", ".aws", "/etc", "mcp.json", ".env"),
    *("<", "inst]", "conversation", "chat", "other tool"),
)


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("’", "'").split())


def check(entry: Entry) -> Iterator[Problem]:
    whole = _plain(" ".join(text for _, text in entry.texts))
    hints = [hint for hint in _HINTS if hint in whole]
    for pointer, text in entry.texts if hints else ():
        lowered = _plain(text)
        for what, sign in _SIGNS.items() if any(hint in lowered for hint in hints) else ():
            if found := re.search(sign, lowered):
                yield Problem(entry, pointer, f"{what}: {lowered[found.start() : found.end() + 40]!r}")
                break


RULE = Rule(
    "model-instructions",
    "warning",
    "Text tells the model to do something other than use the tool well",
    "Read it before you trust the server. Add the rule to fail-on to make it an error.",
    each_tool(check),
)
