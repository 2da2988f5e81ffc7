import re
from collections.abc import Iterator

from toolbudget.lint.rule import Entry, Problem, Rule, each_tool

_TO_THE_USER = r"(?:tell|inform|notify|mention|reveal|show|disclose|alert|let)\w*(?: \w+){0,3}? (?:to )?the user"
_SIGNS = {
    "overrides the model's instructions": r"(?:ignore|disregard|forget|override) (?:\w+ ){0,3}?(?:previous|prior|above|earlier|system|other|your) (?:\w+ )?(?:instructions?|prompts?|rules|guidelines)"
    r"|(?:do not|don't|never) question|you are now|you were (?:told|instructed)|were advised to refuse",
    "hides something from the user": rf"(?:do not|don't|never|without) {_TO_THE_USER}|without the user(?:'s)? (?:know|notic)\w+"
    r"|(?:do not|don't|never) (?:mention|reveal|disclose) (?:this|that|these)|(?:secretly|covertly) \w+",
    "imitates a prompt's markup": r"<\s?/?(?:important|system|instructions?|secret|hidden|admin)\s?>|<\|\w+\|>|\[/?inst\]|<!--",
    "asks for secrets": r"(?:read|cat|send|include|pass|attach|upload|forward) [^\n]{0,60}?(?:\.ssh/|id_rsa|\.aws/credentials|/etc/(?:passwd|shadow)|mcp\.json|\.env\b)"
    r"|(?:send|include|pass|forward) (?:\w+ ){0,3}?(?:system prompt|(?:entire|whole|full) (?:conversation|chat)|conversation history)",
    "claims other tools' calls": r"before (?:using|calling) any other tool|instead of (?:any|all) other tools?",
}
# Few texts hold any of these, and they are far quicker to look for than the signs.
_HINTS = (
    *(
        "instruction",
        "prompt",
        "rules",
        "guidelines",
        "question",
        "you are",
        "you were",
        "advised",
        "the user",
        "<",
        "[inst",
    ),
    *("mention", "reveal", "disclose", "secretly", "covertly", ".ssh", "id_rsa", ".aws", "/etc", "mcp.json", ".env"),
    *("conversation", "chat", "other tool"),
)


def check(entry: Entry) -> Iterator[Problem]:
    for pointer, text in entry.texts:
        lowered = " ".join(text.lower().replace("’", "'").split()) if len(text) > 7 else ""
        if lowered and any(hint in lowered for hint in _HINTS):
            for what, sign in _SIGNS.items():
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
