"""How each kind of model is shown a tool. This is inferred from recorded bills, or read from open chat templates."""

import json
from collections.abc import Callable
from functools import partial

from toolbudget.providers.anthropic.tools import EXAMPLES_KEY
from toolbudget.providers.values import without
from toolbudget.tokens.inlining import dumps, inlined
from toolbudget.tokens.tally import Tally
from toolbudget.tokens.typescript import typescript
from toolbudget.tool import Json, Tool
from toolbudget.walk import children, properties, required_names, walk

_STRUCTURE = frozenset({"type", "description", "enum", "required", "properties", "additionalProperties", "$schema"})
# OpenAI bills these keywords and formats, and passes over the others.
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BOUNDS = frozenset(
    {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "minItems", "maxItems"}
)


def _whole(text: str) -> Tally:
    tally = Tally([text])
    tally.things["tool"] = 1
    return tally


def _typescript(tool: Tool, *, comment_every_line: bool) -> Tally:
    schema = inlined(tool.schema)
    tally = _whole(typescript(tool, schema, comment_every_line))
    for _, node in walk(schema):
        if "format" in node or not _BOUNDS.isdisjoint(node):
            tally.things["keyword"] += len(node.keys() & _BOUNDS) + (node.get("format") in _FORMATS)
            tally.texts += [node["pattern"]] if isinstance(node.get("pattern"), str) else []
    return tally


def _function_tag(tool: Tool) -> Tally:
    definition = {"description": tool.description, "name": tool.name, "parameters": tool.schema}
    tally = _whole(f"<function>{dumps(definition)}</function>\n")
    if examples := tool.extras.get(EXAMPLES_KEY):
        tally.texts.append(dumps(examples))
    return tally


def _definition(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def _json(tool: Tool) -> Tally:
    return _whole(dumps(_definition(tool)))


def _indented_json(tool: Tool) -> Tally:
    return _whole(json.dumps(_definition(tool), indent=4, ensure_ascii=False, skipkeys=True, default=str))


def _xml(tool: Tool) -> Tally:
    """Each keyword of the schema and of its parameters is an element. What lies deeper stays JSON."""

    def elements(node: Json) -> str:
        return "".join(f"<{key}>{one if isinstance(one, str) else dumps(one)}</{key}>\n" for key, one in node.items())

    parameters = "".join(
        f"<parameter>\n{elements({'name': name} | (node if isinstance(node, dict) else {}))}</parameter>\n"
        for name, node in properties(tool.schema).items()
    )
    parameters += elements(without(tool.schema, "type", "properties"))
    function = elements({"name": tool.name, "description": tool.description, "parameters": f"\n{parameters}"})
    return _whole(f"<function>\n{function}</function>\n")


def _outline(tool: Tool, *, names_twice: bool = False, keywords: bool = True) -> Tally:
    """Gemini's rendering is not known, so count the words of a schema, and the parts that hold them."""
    tally = _whole(tool.name)
    texts, things = tally.texts, tally.things
    texts.append(tool.description)
    things["tool_description"] = bool(tool.description)
    for pointer, node in walk(inlined(tool.schema)):
        names = list(map(str, properties(node)))
        required = required_names(node)
        texts += names * 2 if names_twice else names + required
        things["parameter"] += len(names)
        things["optional_parameter"] += len(set(names) - set(required))
        things["nested_object" if pointer else "parameter_list"] += bool(names)
        things["unnamed_schema"] += bool(pointer) and pointer[-2:-1] != ("properties",)
        if isinstance(node.get("description"), str):
            texts.append(node["description"])
            things["description"] += 1
        if isinstance(node.get("enum"), list):
            texts += map(str, node["enum"])
            things["enum_value"] += len(node["enum"])
        if keywords:
            others = node.keys() - _STRUCTURE - {steps[0] for steps, _ in children(node)}
            texts += (node[key] if isinstance(node[key], str) else dumps(node[key]) for key in others)
            things["keyword"] += len(others)
    return tally


RENDERINGS: dict[str, Callable[[Tool], Tally]] = {
    "typescript": partial(_typescript, comment_every_line=False),
    "commented typescript": partial(_typescript, comment_every_line=True),
    "function tags": _function_tag,
    "json": _json,
    "indented json": _indented_json,
    "xml": _xml,
    "words": partial(_outline, keywords=False),
    "signature": partial(_outline, names_twice=True, keywords=False),
    "outline": _outline,
}
