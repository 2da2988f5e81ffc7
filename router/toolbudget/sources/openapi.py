"""A tool for each operation of an OpenAPI 3 or Swagger 2 document. Only references inside the document are followed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from toolbudget.errors import LimitError, LoadError
from toolbudget.formats.http_operation import PLACEHOLDER, HttpOperation, HttpParameter, is_json
from toolbudget.providers.repairs import old_drafts
from toolbudget.providers.values import objects
from toolbudget.sources.openapi_discriminators import DISCRIMINATOR, rewrite_union
from toolbudget.sources.openapi_http import HttpReader, best_media_type, is_form
from toolbudget.sources.openapi_inheritance import Inheritance
from toolbudget.tool import Json, Origin, Pointer, Source, Tool
from toolbudget.walk import applicable, copy_json, drop_properties, nullable_as_union, properties, resolve_ref, walk

_METHODS = ("get", "put", "post", "delete", "patch", "head", "options", "trace")
_HINTS: dict[str, Json] = {
    "get": {"readOnlyHint": True},
    "head": {"readOnlyHint": True},
    "delete": {"destructiveHint": True},
}
# OpenAPI ignores the first three as parameters. With the others, a model could redirect or reframe the request.
_CLIENT_HEADERS = "accept content-type authorization host cookie content-length transfer-encoding connection".split()
_NOT_SCHEMA = ("xml", "externalDocs", DISCRIMINATOR)
_PARAMETER_FIELDS = ("name", "in", "required", "allowEmptyValue", "collectionFormat", "style", "explode", "examples")
_MAX_EXPANDED = 64 * 2**20  # each tool carries its own copy of the schemas that it refers to


@dataclass(frozen=True, eq=False)
class OperationSource:
    """The document, and where each part of one tool's schema came from."""

    document: Source
    places: dict[Pointer, Pointer]
    body: Json
    """The schema of the request's body, as the document has it."""
    inheritance: Inheritance

    @property
    def name(self) -> str:
        return self.document.name

    def line(self, pointer: Pointer) -> int | None:
        return self.document.line(pointer)


class _Definition(NamedTuple):
    name: str
    schema: Json
    pointer: Pointer
    uses: list[str]
    size: int


def is_openapi(value: Any) -> bool:
    return isinstance(value, dict) and ("openapi" in value or "swagger" in value) and "name" not in value


def openapi_tools(
    spec: Json, origin: Origin, server: str | None = None, include_deprecated: bool = False
) -> Iterator[Tool]:
    reader = _Reader(spec, origin)
    names: set[str] = set()
    for path, entry in reader.expect(spec.get("paths", {}), ("paths",), dict).items():
        item, at = ({}, ()) if path.startswith("x-") else reader.follow(entry, ("paths", path))
        for method in (key for key in item if key in _METHODS):
            operation = reader.expect(item[method], (*at, method), dict)
            name = str(operation.get("operationId") or "").strip()
            if not name:
                name = _unused("_".join([method, *re.findall(r"[^\W_]+", path)]), names)
            names.add(name)
            if operation.get("deprecated") is True and not include_deprecated:
                continue
            schema, source, http_operation = reader.read(path, item, at, method)
            tags = reader.expect(operation.get("tags") or [], (*at, method, "tags"), list)
            yield Tool(
                name=name,
                description=_describe(operation),
                schema=schema,
                server=server,
                tags=tuple(map(str, tags)),
                extras={"annotations": dict(_HINTS[method])} if method in _HINTS else {},
                origin=Origin(source, (*origin.pointer, *at, method)),
                http_operation=http_operation,
            )


def _describe(operation: Json) -> str:
    summary, description = (str(operation.get(key) or "").strip() for key in ("summary", "description"))
    return description if description.startswith(summary.rstrip(".")) else f"{summary}\n\n{description}".strip()


def _unused(name: str, taken: Any) -> str:
    return name if name not in taken else _unused(f"{name}_{len(taken)}", taken)


class _Reader:
    def __init__(self, spec: Json, origin: Origin) -> None:
        self._spec, self._origin, self._http = spec, origin, HttpReader(spec)
        self._inheritance = Inheritance(spec)
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._definitions: dict[str, _Definition] = {}
        self._expanded = 0

    def expect(self, value: Any, at: Pointer, kind: type) -> Any:
        if not isinstance(value, kind):
            wanted = {"dict": "an object", "list": "a list", "str": "text"}[kind.__name__]
            raise LoadError(f"{self._origin.child(*at)}: {at[-1]!r} must be {wanted} in OpenAPI, found {value!r:.40}")
        return value

    def follow(self, value: Any, at: Pointer) -> tuple[Json, Pointer]:
        """A path item, parameter or body, and its place, wherever its `$ref` leads."""
        seen = set()
        while isinstance(ref := self.expect(value, at, dict).get("$ref"), str):
            if ref in seen or (target := self._target(ref)) is None:
                cause = "leads back to itself" if ref in seen else "is not in this file, and no other is opened"
                raise LoadError(f"{self._origin.child(*at, '$ref')}: the $ref {ref!r:.200} {cause}")
            seen.add(ref)
            value, at = target, _pointer(ref)
        return value, at

    def read(self, path: str, item: Json, at: Pointer, method: str) -> tuple[Json, OperationSource, HttpOperation]:
        """A call's schema, its source and its request. The body's fields stand beside the parameters if they can."""
        operation, http = item[method], self._http
        declared: Json = {}
        required: list[str] = []
        places: dict[Pointer, Pointer] = {}
        parameters: dict[str, HttpParameter] = {}
        uses: list[str] = []

        def add(name: str, sent_as: HttpParameter, schema: Any, where: Pointer, is_required: bool) -> None:
            declared[name], parameters[name] = self._convert(schema, uses), sent_as
            places["properties", name] = (*self._origin.pointer, *where)
            required.extend([name] if is_required else [])

        body: tuple[Json, Pointer] | None = None
        schemes: list[str] = []
        for parameter, where in self._parameters(path, item, at, method):
            name, location = parameter["name"], parameter.get("in")
            if location == "body":
                body = parameter, where
            elif filling := http.schemes_filling(parameter):
                schemes += filling
            elif location != "header" or name.lower() not in _CLIENT_HEADERS:
                name = _unused(f"{name}_{location}", declared) if name in declared else name
                is_required = location == "path" or parameter.get("required") is True
                add(name, http.parameter(parameter), *_schema_of(parameter, where), is_required)
        if operation.get("requestBody") is not None:
            body = self.follow(operation["requestBody"], (*at, method, "requestBody"))
        body_type = http.body_type(operation, body[0] if body else None, list(parameters.values()))
        needs_body = body is not None and body[0].get("required") is True
        encodings: dict[str, HttpParameter] = {}
        schema: Json = {}
        if body and body_type:
            schema, where = _schema_of(*body)
            if not (is_json(body_type) or is_form(body_type) or http.is_text(schema)):
                schema = _as_text_of(schema, body_type)
            encodings = http.form_fields(body[0], schema, body_type)
            fields, fields_at = self._plain_object(schema, where)
            # Beside the parameters, the required fields of an optional body would be required always.
            is_optional = fields and fields.get("required") and body[0].get("required") is False
            if fields and not is_optional and declared.keys().isdisjoint(properties(fields)):
                for name, child in properties(fields).items():
                    if not self._is_read_only(child):
                        sent_as = encodings.pop(name, None) or HttpParameter(name, "field")
                        add(name, sent_as, child, (*fields_at, "properties", name), name in fields.get("required", ()))
            else:
                add(_unused("body", declared), http.whole_body(schema, body_type), schema, where, needs_body)
        sent = HttpOperation(
            method.upper(),
            path,
            parameters,
            body_type,
            needs_body,
            tuple(encodings.values()),
            **http.security(operation, schemes),
            **http.responses(operation),
        )
        root: Json = {"type": "object", "properties": declared} | ({"required": required} if required else {})
        self._spend(len(json.dumps(root, default=str)))
        for definition in self._reachable(uses):
            root.setdefault("$defs", {})[definition.name] = definition.schema
            places["$defs", definition.name] = (*self._origin.pointer, *definition.pointer)
        return root, OperationSource(self._origin.source, places, schema, self._inheritance), sent

    def _parameters(self, path: str, item: Json, at: Pointer, method: str) -> list[tuple[Json, Pointer]]:
        found = {}
        for owner, where in ((item, (*at, "parameters")), (item[method], (*at, method, "parameters"))):
            for index, entry in enumerate(self.expect(owner.get("parameters") or [], where, list)):
                parameter, place = self.follow(entry, (*where, index))
                found[self.expect(parameter.get("name"), (*place, "name"), str), str(parameter.get("in"))] = (
                    parameter,
                    place,
                )
        for name in PLACEHOLDER.findall(path.partition("#")[0]):  # some documents forget to declare one
            found.setdefault((name, "path"), ({"name": name, "in": "path", "type": "string"}, (*at, method)))
        return list(found.values())

    def _plain_object(self, schema: Json, at: Pointer) -> tuple[Json | None, Pointer]:
        """The body's schema, if it has fields and nothing that would be lost by lifting them out."""
        target = self._target(ref) if isinstance(ref := schema.get("$ref"), str) else schema
        if target is None or not properties(target):
            return None, at
        needs = target.get("required", [])
        is_plain = not any(
            key in target
            for key in ("allOf", "anyOf", "oneOf", "not", "if", "$ref", "patternProperties", DISCRIMINATOR)
        )
        is_plain &= target.get("additionalProperties", False) is False and isinstance(needs, list)
        if not is_plain or not all(isinstance(name, str) and name in properties(target) for name in needs):
            return None, at
        return target, _pointer(ref) if isinstance(ref, str) else at

    def _target(self, ref: str) -> Json | None:
        target = resolve_ref(self._spec, ref) if ref.startswith("#/") else None
        return target if isinstance(target, dict) else None

    def _convert(self, original: Any, uses: list[str]) -> Any:
        """OpenAPI's dialect as JSON Schema, with its references pointed at `$defs` and added to `uses`."""
        schema = copy_json(original)
        if not isinstance(schema, dict):
            return schema
        self._inheritance.allow_inherited(original, schema)
        list(old_drafts(schema))
        for _, node in walk(schema):
            rewrite_union(self._spec, node)
            for key in [key for key in node if key in _NOT_SCHEMA or key.startswith("x-")]:
                del node[key]
            if node.get("type") == "file":
                node.update(type="string", format="binary")
            self._drop_read_only(node)
            nullable_as_union(node)
            if isinstance(ref := node.get("$ref"), str) and self._target(ref) is not None:
                if ref not in self._names:
                    self._names[ref] = _unused(re.sub(r"[^\w.-]+", "_", str(_pointer(ref)[-1])), self._taken)
                    self._taken.add(self._names[ref])
                node["$ref"] = f"#/$defs/{self._names[ref]}"
                uses.append(ref)
        return schema

    def _drop_read_only(self, node: Json) -> None:
        """One part of an `allOf` may require what another marks."""
        joined = objects(node.get("allOf"))
        parts = applicable(self._spec, [node], always=True) if joined else [node]
        names = {name for part in parts for name, child in properties(part).items() if self._is_read_only(child)}
        for part in (node, *joined) if names else ():
            drop_properties(part, names)

    def _is_read_only(self, schema: Any) -> bool:
        if not isinstance(schema, dict):
            return False
        target = self._target(ref) if isinstance(ref := schema.get("$ref"), str) else None
        return schema.get("readOnly", (target or {}).get("readOnly")) is True

    def _reachable(self, uses: list[str]) -> Iterator[_Definition]:
        seen = set()
        for ref in uses:
            if ref not in seen:
                seen.add(ref)
                if ref not in self._definitions:
                    inner: list[str] = []
                    schema = self._convert(self._target(ref), inner)
                    size = len(json.dumps(schema, default=str))
                    self._definitions[ref] = _Definition(self._names[ref], schema, _pointer(ref), inner, size)
                self._spend(self._definitions[ref].size)
                uses += self._definitions[ref].uses
                yield self._definitions[ref]

    def _spend(self, characters: int) -> None:
        self._expanded += characters
        if self._expanded > _MAX_EXPANDED:
            raise LimitError(f"{self._origin.source.name}: its tools would take more than {_MAX_EXPANDED // 2**20} MB")


def _as_text_of(schema: Json, media_type: str) -> Json:
    """For a body such as XML, which the model writes out itself."""
    described = {key: value for key, value in schema.items() if key == "description"}
    shape = {key: value for key, value in schema.items() if key != "description"}
    return {"type": "string", **described, "contentMediaType": media_type} | ({"contentSchema": shape} if shape else {})


def _pointer(ref: str) -> Pointer:
    steps = (step.replace("~1", "/").replace("~0", "~") for step in unquote(ref).split("/")[1:])
    return tuple(int(step) if step.isdecimal() and len(step) < 3 else step for step in steps)


def _schema_of(holder: Json, at: Pointer) -> tuple[Json, Pointer]:
    """The schema of a parameter or body, with its description, and its place. Swagger 2 writes it inline."""
    described = {"description": holder["description"]} if holder.get("description") else {}
    if isinstance(content := holder.get("content"), dict) and (media := best_media_type(content)):
        holder, at = content[media] if isinstance(content[media], dict) else {}, (*at, "content", media)
    elif "type" in holder:
        return {key: value for key, value in holder.items() if key not in _PARAMETER_FIELDS}, at
    schema = holder.get("schema")
    return (schema if isinstance(schema, dict) else {}) | described, (*at, "schema")
