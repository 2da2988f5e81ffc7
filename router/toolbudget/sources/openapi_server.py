"""An HTTP API as an MCP server inside this process, so that the gateway treats it as any other."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import anyio
import anyio.to_thread
import httpx2
import msgspec
from mcp.server import Server, ServerRequestContext
from mcp.shared.memory import create_client_server_memory_streams
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult

from toolbudget import __version__
from toolbudget.errors import LoadError, ToolCallError
from toolbudget.formats.http_operation import HttpOperation, HttpParameter
from toolbudget.formats.http_request import build_request, chosen_credentials, parse_base_url
from toolbudget.formats.write import dump_tool
from toolbudget.sources.document import read_document
from toolbudget.sources.load import check_unique, document_tools
from toolbudget.sources.mcp_config import ApiSettings, ServerEntry
from toolbudget.sources.openapi import OperationSource, is_openapi
from toolbudget.sources.openapi_exchange import exchange, failure, result_of
from toolbudget.sources.openapi_fixed_fields import FixedFields, typed
from toolbudget.sources.openapi_secrets import Secrets
from toolbudget.tool import Json, Tool
from toolbudget.walk import properties

_HOW_TO_SEND_A_FILE = (
    "Give a file as its text, or as a data: URL, which may name it and writes % as %25: data:text/csv;name=a.csv,..."
)


@asynccontextmanager
async def api_streams(entry: ServerEntry, api: ApiSettings, certificates: ssl.SSLContext) -> AsyncIterator[Any]:
    """The client's ends of a connection to the API's server. The document is read anew for each."""
    http = httpx2.AsyncClient(
        timeout=httpx2.Timeout(None, connect=10),  # a call may take as long as its caller waits
        limits=httpx2.Limits(max_connections=None),
        verify=certificates,
    )
    served = await anyio.to_thread.run_sync(_ServedApi, entry, api, http, abandon_on_cancel=True)
    server = Server(entry.name, version=__version__, on_list_tools=_no_tools, on_call_tool=served.call)
    server.middleware.append(served.with_tools)
    async with http, create_client_server_memory_streams() as (ours, its), anyio.create_task_group() as group:
        group.start_soon(server.run, *its, server.create_initialization_options())
        yield ours
        group.cancel_scope.cancel()


async def _no_tools(*_: Any) -> ListToolsResult:
    return ListToolsResult(tools=[])


class _ServedApi:
    def __init__(self, entry: ServerEntry, api: ApiSettings, http: httpx2.AsyncClient) -> None:
        self._entry, self._api, self._http, self._base = entry, api, http, parse_base_url(entry.url)
        document = read_document(api.document)
        if len(document.values) != 1 or not is_openapi(document.values[0]):
            raise LoadError(f'{document.name}:1: not an OpenAPI document, which has an "openapi" or "swagger" key')
        tools = document_tools(document, entry.name, api.include_deprecated)
        check_unique(tools)
        self._operations = {tool.name: op for tool in tools if isinstance(op := tool.http_operation, HttpOperation)}
        self._tools = {tool.name: tool for tool in tools}
        self._fixed_in_body = {tool.name: self._fixed_fields(tool) for tool in tools}
        self._secrets = self._checked_secrets()
        self._listed = [dump_tool(self._as_listed(tool)) for tool in tools]

    async def with_tools(self, ctx: ServerRequestContext[Any], call_next: Any) -> Any:
        """The tools join the list after the SDK's check, which would drop their tags."""
        answer = await call_next(ctx)
        return answer | {"tools": self._listed} if ctx.method == "tools/list" else answer

    async def call(self, _: ServerRequestContext[Any], params: CallToolRequestParams) -> CallToolResult:
        tool, operation, given = self._tools[params.name], self._operations[params.name], params.arguments or {}
        if refused := [key for key, one in operation.parameters.items() if key in given and self._is_set(key, one)]:
            return failure(f"{tool.id} was not called: leave out {', '.join(refused)}, which the user has set")
        fixed = {
            key: typed(value, tool.schema, properties(tool.schema)[key])
            for key, value in self._api.arguments.items()
            if key in operation.parameters
        }
        for key, fields in self._fixed_in_body[tool.name].items():
            if (body := fields.fill(given.get(key))) is not None:
                fixed[key] = body
        credentials = self._api.credentials
        try:
            request = build_request(tool, given | fixed, self._entry.url, credentials, self._entry.headers)
        except ToolCallError as error:
            return failure(f"{error}. It was not called.")
        sent = chosen_credentials(operation, credentials)
        in_query = {one.name: value for one, value in sent.items() if one.location == "query"}
        try:
            response, content = await exchange(self._http, request, self._base, in_query)
        except ToolCallError as error:
            return failure(f"{tool.id}: {error}")
        wanted = " or ".join(" and ".join(names) for names in operation.security if names)
        is_unsigned = response.status_code in (401, 403) and wanted and not sent
        advice = (
            f'The user can give {wanted} under "credentials" in the config of {tool.server}.' if is_unsigned else ""
        )
        if response.request.method != request.method:  # so that a failure here is not taken for the write's
            advice = f"The API answered the {request.method} with HTTP 303, and this is a GET of its Location. {advice}"
        return result_of(response, content, operation.response_headers, self._secrets, advice.strip())

    def _is_set(self, key: str, parameter: HttpParameter) -> bool:
        headers = map(str.lower, self._entry.headers)
        return key in self._api.arguments or (parameter.location == "header" and parameter.name.lower() in headers)

    def _fixed_fields(self, tool: Tool) -> dict[str, FixedFields]:
        """By the argument that holds a whole body."""
        values, source = self._api.arguments, tool.origin and tool.origin.source
        in_subtypes: Json = {}
        if values and isinstance(source, OperationSource):
            spec, fields = source.inheritance.spec, source.inheritance.subtype_fields(source.body)
            in_subtypes = {name: typed(value, spec, fields[name]) for name, value in values.items() if name in fields}
        bodies = (key for key, one in self._operations[tool.name].parameters.items() if one.location == "body")
        return {key: FixedFields(tool.schema, key, values, in_subtypes) for key in bodies if key not in values}

    def _as_listed(self, tool: Tool) -> Tool:
        """Without the arguments that the config sets."""
        operation = self._operations[tool.name]
        left = {key: one for key, one in operation.parameters.items() if not self._is_set(key, one)}
        schema = tool.schema | {"properties": {key: properties(tool.schema)[key] for key in left}}
        if required := [key for key in schema.pop("required", ()) if key in left]:
            schema["required"] = required
        schema["properties"] |= {key: fields.shown_schema() for key, fields in self._fixed_in_body[tool.name].items()}
        takes_file = any(one.is_file for one in (*left.values(), *operation.encodings))
        description = f"{tool.description}\n\n{_HOW_TO_SEND_A_FILE}".strip() if takes_file else tool.description
        operation = msgspec.structs.replace(operation, parameters=left)
        return replace(tool, description=description, schema=schema, http_operation=operation)

    def _checked_secrets(self) -> Secrets:
        """What an answer must not show. A setting that would never be used is a mistake."""
        api, operations = self._api, self._operations.values()
        schemes = {name: scheme for one in operations for name, scheme in one.schemes.items()}
        in_bodies = (fields.values for fixed in self._fixed_in_body.values() for fields in fixed.values())
        if unused := set(api.arguments).difference(*(one.parameters for one in operations), *in_bodies):
            raise LoadError(f'"arguments" has {min(unused)!r}, which no operation of {api.document} takes')
        if unused := api.credentials.keys() - schemes.keys():
            raise LoadError(
                f'"credentials" has {min(unused)!r}, but the security schemes that can be used are: '
                f'{", ".join(schemes) or "none"}. Put any other credential in "headers".'
            )
        return Secrets(api, self._entry.headers, schemes)
