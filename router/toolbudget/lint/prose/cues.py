"""Tell a sentence that states a rule from one that only describes. A doubtful sentence is a rule.

The cues are English. `is_english` keeps every other language out of reach of the trim.
"""

import re
from functools import cache

_UNITS = r"(?:milli|micro|nano)?seconds?|secs?|ms|minutes?|mins?|hours?|days?|weeks?|months?|years?|[kmgt]i?b|px|pixels?"
_UNITS += r"|(?:kilo|mega|giga)?bytes?|bits?|char(?:acter)?s?|cents?|dollars?|usd|eur|percent(?:age)?s?|degrees?|radians"
_UNITS += r"|(?:kilo|centi|milli)?(?:met(?:er|re)s?|grams?|lit(?:er|re)s?)|km|kg|miles?|feet|inches|pounds|points|tokens"
_NUMBERS = r"one|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|thirty|fifty|sixty|hundred|thousand"

# Cues that count wherever they stand, even in an account of the result or in an example.
_FIRM = {
    "constraint": r"""must|shall|should|need(?:s|ed)?|ha(?:ve|s) to|requir\w+|mandatory|always|never|only|cannot|not
        |\w+n['’]t|dont|avoid\w*|ensure|(?:make|be) sure|unless|except|exactly|at (?:least|most)|up to|no more|exceed\w*
        |max(?:imum)?|min(?:imum)?|limit(?:s|ed|ations?)?|capped|mutually|forbidden|prohibit\w+|disallow\w*|restrict\w+
        |unsupported|deprecated|obsolete|truncat\w+|case[- ]?(?:in)?sensitiv\w+|(?:in|ex)clusive|quotas?|throttl\w+""",
    "default": r"default\w*|omit\w*|fall(?:s|ing)? ?back|unspecified|unset",
    "unit": rf"(?:in|of|per) (?:{_UNITS})|\d+ ?(?:{_UNITS})|utc|epoch|celsius|fahrenheit|units?",
    "format": r"iso[- ]?\d+|rfc ?\d+|y{2,4}[-/]?mm\w*|hh:mm|base ?64|\w+[- ](?:separated|delimited)|(?:[01]|zero|one)[- ](?:based|indexed)",
    "order": r"before(?:hand)?|prior to|(?:sorted|ordered|ranked)|(?:a|de)scending|chronological\w*|(?:newest|oldest|recent) first",
    "meaning": r"means?|meaning|denotes?|signif(?:y|ies)|stands for",
    "permission": r"permissions?|privileges?|admin\w*|consent|approv(?:al|ed)|confirm|(?:un)?authori[sz]\w+|sensitive|confidential",
    "danger": r"""permanent\w*|irreversibl\w+|irrevocabl\w+|undo\w*|(?:un|ir)recoverable|destr(?:oy\w*|uctive)|overwrit\w+
        |danger\w*|warning|caution\w*|careful\w*|beware|important|critical|risk\w*|unsafe|untrusted|side[- ]effects?
        |los[et]|loss|forever|for good|bill(?:ed|able)|charge[sd]?|incurs?|expire[sd]?""",
}
# Cues that count in ordinary prose.
_PLAIN = {
    "constraint": rf"""no|none|nothing|neither|nor|without|either|(?:one|any|all) of|instead|rather than|otherwise|but|however
        |prefer\w*|recommend\w*|please|remember|keep|note|optional|allowed|permitted|supported|(?:in)?valid|accept\w*|expect\w*
        |ignor\w+|overrid\w+|preced\w+|priority over|wins|exclu[ds]\w+|skip\w*|reject\w*|refus\w+|unique|identical|same|exact
        |(?:less|more|fewer|greater|longer|shorter|larger|smaller|older|newer|higher|lower) than|between|ranges?|within
        |at a time|at once|once|twice|single|together|combin\w+|conjunction|along with|depend\w*|appl(?:y|ies|icable|ied)
        |read[- ]only|write[- ]only|immutable|idempotent|atomic\w*|unchanged|preserv\w+|reserved|unavailable|available (?:on|in|for|to|with)
        |regardless|even|stays?|remains?|sparingly|can be|may|might|will|{_NUMBERS}(?= (?:or|per|times))|\d+""",
    "precondition": r"""if|when|whenever|until|while|provided|assum\w+|already|prerequisites?|preconditions?|in case
        |(?:obtain|retriev|return|fetch|discover|list|found|provid|creat|generat|issu)\w* (?:from|by|via|using|with|through)
        |(?:use|call|see|run|check|try|from|via) (?:the )?[`'\"]?\w+[_-]\w+|(?:use|call|see|run) (?:the )?\S+ (?:tool|to (?:get|find|list|obtain|look))
        |(?:comes?|taken|get (?:it|this|these|them)) from|previous|ask|tell|pass|provide|specify|supply|set (?:\S+ )?to|leave""",
    "default": r"automatic\w*|auto|implicit\w*|inferred|inherit\w*|blank|empty|missing|absent",
    "unit": r"measured|expressed|counted|time ?zones?|local time|currency|decimal|fraction",
    "format": r"""format\w*|syntax|notation|grammar|schema|encod\w+|escap\w+|quot(?:ed|es)|regex\w*|regular expressions?|globs?|wildcards?
        |[ug]uids?|json|ya?ml|xml|html|csv|markdown|plain ?text|hex\w*|absolute|relative|(?:pre|suf)fix\w*|(?:lower|upper|camel|snake|kebab)[-_ ]?case
        |(?:start|begin|end)(?:s|ing)? (?:with|at|from)|separat(?:ed|ors?)|of the form|in the form|digits?|letters|alphanumeric|slash\w*|unix|literal\w*""",
    "order": r"first|then|last|afterwards?|after(?! about| roughly| around)|next|finally|in (?:\w+ )?order|followed by|(?:step|option) \w|poll\w*|wait\w*|retry|again|sequential\w*",
    "meaning": r"true|false|null|zero|negative|indicat\w+|represent\w*|correspond\w*|treated|interpreted|considered|refers? to|equivalent|alias|(?:values|options|choices)(?: are| include|:)|disables?|where \w+ is",
    "permission": r"scopes?|roles?|authenticat\w+|oauth|credentials?|api[- ]keys?|tokens?|secrets?|passwords?|access to|rights|owners? can|paid|premium|enterprise|licen[sc]\w+|subscription|plans?|private|public\w*|logged|log ?in|sign(?:ed)?[- ]in",
    "danger": r"""delet\w+|remov\w+|eras\w+|wip(?:e|es|ed)|purg\w+|drop\w*|discard\w*|replac\w+|revok\w+|invalidat\w+|reset\w*|clear(?:s|ed)?
        |kill\w*|terminat\w+|cancel\w*|abort\w*|cascad\w+|gone|modif(?:y|ies)|mutat\w+|affects?|triggers?|notif(?:y|ies|ied)|sends?|sent|immediately
        |costs?|credits?|fees?|expensive|consum\w+|counts? (?:against|towards?)|fail\w*|errors?|throws?|raises?|times? ?out|block(?:s|ed|ing)|lock(?:s|ed)
        |downtime|restart\w*|interrupt\w*|disrupt\w*|expos\w+|leak\w*|visible|logs? out|silently|stale|cached|asynchronous\w*|production|real money""",
}
_LITERAL = re.compile(r"""(?<!\w)(?:'[^'\s][^']{0,60}'|"[^"\s][^"]{0,60}"|`[^`]{1,60}`)(?!\w)|[⚠❗🚨⛔🚫❌≤≥%]|[<>]=?\s?\d|\w=\S""")
_EXAMPLE_ASIDE = re.compile(r"\((?:e\.?g\b|for (?:example|instance)|such as|like)[^()]{0,300}\)", re.IGNORECASE)
# "Use this when ..." helps to choose the tool. It becomes a rule with "only", "never" and the like.
_OCCASION = re.compile(
    r"\b(?:(?:use|useful|helpful|ideal|best|perfect|great|good)(?: (?:this|it))?(?: (?:tool|command|endpoint))? (?:when(?:ever)?|if)"
    r"(?: (?:you|the user|users?) (?:need|want)s?)?|when to use|can be used|as needed|will (?:return|list|get|show)|(?:or|with) an error"
    r"|error (?:messages?|responses?)|up[- ]to[- ]date|not only|but not limited to)\b"
)
_ENGLISH = re.compile(r"\b(?:the|and|with|this|that|for|from|of|to|you|are|be|or|by|it|its|returns?|examples?)\b")
_FOREIGN = re.compile(
    r"\b(?:el|la|los|las|del|que|una|para|por|con|les|des|une|est|pas|pour|dans|der|das|und|nicht|ein|eine|ist|wird|für"
    r"|het|een|niet|van|il|di|che|uma|não|och|att|inte|ikke|nie|jest|yang|dan|untuk|tidak|bir|ve)\b(?![-_./])"
)


@cache
def _pattern(firm_only: bool) -> re.Pattern[str]:
    tables = [_FIRM] if firm_only else [_FIRM, _PLAIN]
    cues = "|".join(re.sub(r"\n\s*", "", cues) for table in tables for cues in table.values())
    return re.compile(rf"\b(?:{cues})\b")


def states_firm_rule(sentence: str) -> bool:
    return bool(_pattern(True).search(_OCCASION.sub("", sentence.lower())))


def states_rule(sentence: str) -> bool:
    """Whether it may state a constraint, default, unit, format, order, meaning, precondition, permission or danger."""
    plain = _EXAMPLE_ASIDE.sub("", sentence)
    if _pattern(False).search(_OCCASION.sub("", plain.lower())) or _LITERAL.search(plain):
        return True
    return plain != sentence and states_firm_rule(sentence)


def is_english(description: str) -> bool:
    text = description.lower()
    return len(_ENGLISH.findall(text)) > 2 * len(_FOREIGN.findall(text))


def has_foreign_words(sentence: str) -> bool:
    if not sentence.isascii() and any(letter.isalpha() and not letter.isascii() for letter in sentence):
        return True
    return len(_FOREIGN.findall(sentence.lower())) > 1
