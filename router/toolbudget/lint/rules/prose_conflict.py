import re
from collections.abc import Iterator
from typing import Any

from toolbudget.lint.claims import Described, listed_values
from toolbudget.lint.rule import LintedTool, Rule, Violation
from toolbudget.tool import Json
from toolbudget.walk import UNIONS, applicable, properties

# A framework fills these in, and leaves them in the docstring.
_INJECTED = frozenset({"self", "cls", "ctx", "context", "args", "kwargs"})
_NAMED = re.compile(r"\b(?:[Tt]he|[Aa]n?|[Oo]ptional) [`'\"](\w+)[`'\"] (?:param(?:eter)?|argument)\b")
_OTHER_TOOL = re.compile(r"\btools?\b|\b[a-z]+[_-][a-z_-]+\b")
_EITHER = re.compile(r"\b(?:[Ee]ither|one of) (?:the |an? )?[`'\"]?(\w+)[`'\"]?,? or (?:the |an? )?[`'\"]?(\w+)")
_OPTIONAL = re.compile(
    r"^\W*optional\b(?! \w+ (?:are|is)\b)|(?<!['\"`] )[(\[]optional[)\],;]|[.,] optional\.?$"
    r"|\bif (?:omitted|not (?:provided|specified|given|set))\b"
    r"|\bomit (?:it |this )?(?:to|for)\b|(?:^|[.(] ?)defaults? ?(?:to\b|is\b|:)"
)
_REQUIRED = re.compile(r"^\W*required(?:[.:)\]]|$| -)|(?<!['\"`] )[(\[]required[)\]]|[.,] required\.?$")
_NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?"
# A number that ends its phrase, since one with a unit may be in another than the schema's.
_ALONE = r"(?=\s*(?:$|[);\n]|[.,](?:\s|$)))"
_DEFAULT = re.compile(rf"\bdefaults?(?: value)?(?: to| is|:| =)? [`'\"]?({_NUMBER}|[\w-]+)[`'\"]?{_ALONE}")
_BY_DEFAULT = re.compile(r"(?<!not )\b(true|false) by default\b")
_BOUND = re.compile(
    rf"\b(?:(max(?:imum)?|up to|at most)|min(?:imum)?|at least)(?: value)?(?: is| of|:)? ({_NUMBER}){_ALONE}"
)
_RANGE = re.compile(rf"(?:\(|\bbetween |\bfrom |\brange:? )({_NUMBER}) ?(?:-|–|to|and) ?({_NUMBER}){_ALONE}")
_TYPES = {
    "str": "string",
    "string": "string",
    "bool": "boolean",
    "boolean": "boolean",
    **dict.fromkeys(("int", "integer", "float", "number"), "number"),
    "list": "array",
    "array": "array",
    "dict": "object",
    "object": "object",
}


def check(entry: LintedTool) -> Iterator[Violation]:
    for message in dict.fromkeys((*_undeclared(entry), *_choices(entry))):
        yield Violation(entry, ("description",), message)
    said = set()
    for one in entry.described:
        text = one.text.lower()
        for message in (*_presence(one, text), *_default(one, text), *_bounds(one, text), *_values(one), *_type(one)):
            if (id(one.node), message) not in said:
                said.add((id(one.node), message))
                yield Violation(entry, one.pointer, f"{one.name} {message}")


def _undeclared(entry: LintedTool) -> Iterator[str]:
    tool = entry.tool
    names = [one.name for one in entry.arguments]
    if "param" in tool.description or "argument" in tool.description:
        for sentence in re.split(r"\. |\n", tool.description):
            names += () if _OTHER_TOOL.search(_NAMED.sub("", sentence)) else _NAMED.findall(sentence)
    for call in tool.description.split(f"{tool.name}(")[1:]:
        names += re.findall(
            r"(?:^|,)\s*(\w+) ?=(?!=)", re.sub(r"\"[^\"]*\"|'[^']*'", "", call).split(")")[0].split("(")[0]
        )
    if not (names := [name for name in names if name not in properties(tool.schema) and name not in _INJECTED]):
        return
    # Lists of a mode's values, and of the fields of a parameter, look the same as lists of parameters.
    known = {name for _, node in entry.nodes for name in properties(node)}
    known |= {value for values in entry.enums if isinstance(values, list) for value in values if isinstance(value, str)}
    is_closed = tool.schema.get("additionalProperties") is False
    if tool.schema.get("additionalProperties", False) is False and "patternProperties" not in tool.schema:
        for name in (name for name in names if name not in known):
            yield f"{name} is documented, but the schema {'refuses' if is_closed else 'does not declare'} it"


def _choices(entry: LintedTool) -> Iterator[str]:
    schema = entry.tool.schema
    for text in (entry.tool.description, *(one.text for one in entry.described if one.holder is schema)):
        for pair in _EITHER.findall(text) if "ither" in text or "one of" in text else ():
            if all(name in properties(schema) for name in pair):
                for name in (name for name in pair if _is_required(name, schema)):
                    yield f"{name} is required, though the text gives a choice of {' or '.join(pair)}"


def _is_required(name: str, holder: Json) -> bool:
    """In strict mode every parameter is required, and an optional one takes null."""
    if not (isinstance(required := holder.get("required"), list) and name in required):
        return False
    return not any("null" in str(node.get("type")) for node in applicable(holder, [properties(holder)[name]]))


def _presence(one: Described, text: str) -> Iterator[str]:
    notes = re.findall(r"\w+", one.notes.lower())
    if _is_required(one.name, one.holder):
        if "optional" in notes or ("\n" not in text and _OPTIONAL.search(text)):
            yield "is required, though the text says that it may be left out"
    elif notes[-1:] == ["required"] or ("required" in text and "\n" not in text and _REQUIRED.search(text)):
        is_conditional = not one.holder.keys().isdisjoint((*UNIONS, "if", "dependentRequired"))
        if not (is_conditional or one.name in str(one.holder.get("required")) or "not" in notes):
            yield "is not in required, though the text calls it required"


def _number(text: Any) -> float | None:
    return float(text.replace(",", "")) if re.fullmatch(_NUMBER, text := str(text)) else None


def _default(one: Described, text: str) -> Iterator[str]:
    default = one.node.get("default")
    if default is None or "default" not in text:
        return
    if len(stated := {*_DEFAULT.findall(text), *_BY_DEFAULT.findall(text)}) != 1:
        return
    own, said = str(default).lower(), stated.pop()
    if _number(own) is not None and _number(said) is not None:
        differs = _number(own) != _number(said)
    else:
        choices = (True, False) if isinstance(default, bool) else _enum(one.node)
        differs = said != own and said in (str(choice).lower() for choice in choices)
    if differs:
        yield f"has the default {own:.40}, though the text says {said}"


def _bounds(one: Described, text: str) -> Iterator[str]:
    if "minimum" not in one.node and "maximum" not in one.node:
        return
    stated = [("maximum" if is_most else "minimum", number) for is_most, number in _BOUND.findall(text)]
    stated += [pair for span in _RANGE.findall(text) for pair in zip(("minimum", "maximum"), span, strict=True)]
    for keyword, sign in (("minimum", -1), ("maximum", 1)):
        numbers = [_number(number) or 0 for bound, number in stated if bound == keyword]
        # Text that is stricter than the schema leads to no refused call.
        if len(numbers) == 1 and (own := _number(one.node.get(keyword))) is not None and sign * (numbers[0] - own) > 0:
            yield f"has the {keyword} {own:g}, though the text says {numbers[0]:g}"


def _enum(node: Json) -> list[Any]:
    values = (node["items"] if isinstance(node.get("items"), dict) else node).get("enum")
    return values if isinstance(values, list) else []


def _values(one: Described) -> Iterator[str]:
    if allowed := {str(value) for value in _enum(one.node)}:
        offered = listed_values(one.name, one.text)
        # With none alike, the list is of something else.
        is_alike = not allowed.isdisjoint(offered) or all(
            any(_is_short_for(value, own) or _is_short_for(own, value) for own in allowed) for value in offered
        )
        if is_alike and (refused := [value for value in offered if value not in allowed]):
            yield f"is said to take {', '.join(refused):.100}, which its enum refuses"


def _is_short_for(short: str, long: str) -> bool:
    return bool(short) and long.lower().startswith(short.lower())


def _type(one: Described) -> Iterator[str]:
    said = re.fullmatch(r"(\w+)(?:\[.*\])?(?:, (?:optional|required))?", one.notes.lower()) if one.notes else None
    own = one.node.get("type")
    if said and isinstance(own, str) and _TYPES.get(said[1], _TYPES.get(own)) != _TYPES.get(own):
        yield f"has the type {own:.20}, though the text says {said[1]}"


RULE = Rule(
    "prose-conflict",
    "warning",
    "The text contradicts the schema, so a model that follows one breaks the other",
    "Correct whichever is wrong.",
    each_tool=check,
)
