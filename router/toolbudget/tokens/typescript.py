"""OpenAI shows a model each tool as a TypeScript type, and bills that, not the JSON."""

from typing import Any

from toolbudget.tokens.inlining import dumps
from toolbudget.tool import Json, Tool
from toolbudget.walk import UNIONS, properties

_TYPES = {"integer": "number", "number": "number", "string": "string", "boolean": "boolean", "null": "null"}


def typescript(tool: Tool, schema: Json, comment_every_line: bool) -> str:
    """`schema` is the tool's, inlined. GPT-4 puts `//` before a description's first line, later models before each."""
    writer = _Writer(comment_every_line)
    body = writer.type_of(schema)
    parameters = "" if body in ("object", "any") else f"_: {writer.notes(schema)}{body}"
    return f"{writer.comment(tool.description)}type {tool.name} = ({parameters}) => any;\n\n"


class _Writer:
    def __init__(self, comment_every_line: bool) -> None:
        self._line_break = "\n// " if comment_every_line else "\n"

    def comment(self, text: object) -> str:
        if not isinstance(text, str) or not text.strip():
            return ""
        return "// " + text.strip().replace("\n", self._line_break) + "\n"

    def notes(self, node: Json) -> str:
        return (self.comment(node["title"]) if "title" in node else "") + self.comment(node.get("description"))

    def type_of(self, node: Any) -> str:
        if not isinstance(node, dict):
            return "any"
        if "const" in node:
            return dumps(node["const"])
        if isinstance(node.get("enum"), list):
            return " | ".join(map(dumps, node["enum"]))
        if isinstance(kinds := node.get("type"), list):
            own = " | ".join(self._one_type(node, kind) for kind in dict.fromkeys(map(str, kinds)))
        else:
            own = self._one_type(node, str(kinds))
        if node.keys().isdisjoint(UNIONS):
            return own
        parts = [] if own in ("any", "object") else [own]
        for keyword, operator in (("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")):
            if isinstance(node.get(keyword), list):
                parts.append(operator.join(map(self._described, node[keyword])))
        return " & ".join(parts) or own

    def _described(self, node: Any) -> str:
        """An object that is no property carries its own notes."""
        return (self.notes(node) if isinstance(node, dict) and properties(node) else "") + self.type_of(node)

    def _one_type(self, node: Json, kind: str) -> str:
        if kind == "array":
            items = node.get("prefixItems") or node.get("items")
            if isinstance(items, list):
                return f"[{', '.join(map(self._described, items))}]"
            return f"{self._described(items)}[]"
        if kind in ("object", "None") and properties(node):
            required = node.get("required")
            names = set(map(str, required)) if isinstance(required, list) else set()
            lines = [self._property(name, child, name in names) for name, child in properties(node).items()]
            if any("//" in line for line in lines):
                return "{\n" + "".join(lines) + "}"
            return "{ " + ", ".join(line.removesuffix(",\n") for line in lines) + " }"
        return "object" if kind == "object" else _TYPES.get(kind, "any")

    def _property(self, name: str, node: Any, is_required: bool) -> str:
        node = node if isinstance(node, dict) else {}
        default = f" // default: {dumps(node['default'])}" if "default" in node else ""
        return f"{self.notes(node)}{name}{'' if is_required else '?'}: {self.type_of(node)},{default}\n"
