"""`find_tools`: the small tool through which a model asks for those that it was not given."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from toolbudget.catalog import Filter
from toolbudget.errors import ToolCallError
from toolbudget.formats.arguments import parse_arguments
from toolbudget.formats.marked import FINDER_PURPOSE
from toolbudget.formats.names import server_of
from toolbudget.ranking.words import split_name
from toolbudget.selection.result import Found
from toolbudget.tool import Json, Tool

if TYPE_CHECKING:  # the gateway lists this tool before the router is loaded
    from toolbudget.router import Router

FIND_TOOLS = "find_tools"
MAX_QUERIES = 8
NOTHING_FOUND = "No tool matches. Try other words, or answer without one."
_QUERY_CHARS = 500
_LEAST_FOUND, _FOUND_PER_QUERY = 5, 3
_SERVER_CHARS, _SERVER_LIST_CHARS = 40, 600
_TOPICS = 40
_LIST = "list_service"
_PAGE, _SUMMARY_CHARS = 40, 80
_NOT_TOPICS = frozenset(
    "a add all an and by create delete find for from get in list new of on or read remove search set the to update "
    "with".split()
)


def finder_tool(servers: Iterable[str], name: str = FIND_TOOLS) -> Tool:
    """The definition. It names `servers` (see `servers_of`), and stays small however many there are."""
    names = list(dict.fromkeys(_one_line(server)[:_SERVER_CHARS] for server in servers))
    listed, room = [], _SERVER_LIST_CHARS
    for server in names:
        if (room := room - len(server) - 2) >= 0:
            listed.append(server)
    more = f" and {len(names) - len(listed)} more" if len(listed) < len(names) else ""
    covering = f" They cover: {', '.join(sorted(listed))}{more}." if listed else ""
    properties = {
        "queries": _queries("A short phrase for each action needed, naming the service, the verb and the object."),
        _LIST: {"type": "string", "description": "If a search fails: a service whose tools to list, or * for all."},
        "page": {"type": "integer"},
    }
    return Tool(name, FINDER_PURPOSE + covering, {"type": "object", "properties": properties})


def finder_naming(tools: Sequence[Tool], name: str = FIND_TOOLS) -> Tool:
    """The definition that names every tool, so that a model can ask for one that its own words would not find."""
    by_server: dict[str, list[str]] = defaultdict(list)
    for tool in tools:
        by_server[f"{tool.server}: " if tool.server else ""].append(tool.name)
    names = _one_line("; ".join(server + ", ".join(names) for server, names in sorted(by_server.items())))
    queries = _queries("For each action needed, a tool's name or a short phrase.")
    schema = {"type": "object", "properties": {"queries": queries}, "required": ["queries"]}
    return Tool(name, f"{FINDER_PURPOSE} The tools: {names}.", schema)


def can_list(finder: Tool) -> bool:
    return _LIST in finder.schema["properties"]


def finder_name(is_taken: Callable[[str], object]) -> str:
    name = FIND_TOOLS
    while is_taken(name):
        name = name.replace("find_", "find_more_")
    return name


def servers_of(tools: Sequence[Tool]) -> list[str]:
    """The servers, largest first. For tools with none, the `server__` of their names, or else their commonest words."""
    servers: Counter[str] = Counter()
    words: Counter[str] = Counter()
    for tool in tools:
        if server := server_of(tool):
            servers[server] += 1
        else:
            words.update(_topics_of(tool))
    named, topics = (sorted(counts, key=lambda name: (-counts[name], name)) for counts in (servers, words))
    return named + topics[:_TOPICS]


def read_queries(arguments: Json | str | None) -> list[str]:
    """The phrases of a call. Models also send a lone string, or call it `query`, and both plainly mean one phrase."""
    parsed = parse_arguments(arguments, FIND_TOOLS)
    queries = parsed.get("queries", parsed.get("query"))
    queries = [queries] if isinstance(queries, str) else queries or ([] if parsed.get(_LIST) else queries)
    if not isinstance(queries, list) or not all(isinstance(query, str) for query in queries):
        raise ToolCallError(f'{FIND_TOOLS} takes a list of phrases, such as {{"queries": ["send an email"]}}')
    phrases = list(dict.fromkeys(query.strip()[:_QUERY_CHARS] for query in queries if query.strip()))
    if len(phrases) > MAX_QUERIES or not (phrases or parsed.get(_LIST)):
        raise ToolCallError(f"{FIND_TOOLS} takes 1 to {MAX_QUERIES} phrases at a time, not {len(phrases)}")
    return phrases


def listed_service(arguments: Json | str | None) -> str:
    return _one_line(str(parse_arguments(arguments, FIND_TOOLS).get(_LIST) or "")).lower()


def listing(tools: Sequence[Tool], arguments: Json | str | None) -> str:
    """The page of a server's tools that a call asks for, or nothing if it asks for none."""
    parsed = parse_arguments(arguments, FIND_TOOLS)
    if not (wanted := listed_service(parsed)):
        return ""
    chosen = [tool for tool in tools if wanted in ("*", _one_line(server_of(tool))[:_SERVER_CHARS].lower())]
    chosen = chosen or [tool for tool in tools if wanted in _topics_of(tool)]
    if not chosen:
        return f"No service is named {wanted[:_SERVER_CHARS]!r}. List * to see every tool."
    pages, asked = math.ceil(len(chosen) / _PAGE), str(parsed.get("page")).removesuffix(".0")
    page = max(1, int(asked)) if asked.isdecimal() and len(asked) < 9 else 1
    if page > pages:
        return f"The last page is {pages}."
    lines = (f"{tool.id}: {_start_of(tool.description)}" for tool in chosen[(page - 1) * _PAGE : page * _PAGE])
    return "\n".join([f"Page {page} of {pages}. To get one of these tools, search for its name.", *lines])


def most_found(phrases: Sequence[str]) -> int:
    return max(_LEAST_FOUND, _FOUND_PER_QUERY * len(phrases))


def find_ids(router: "Router", phrases: Sequence[str], within: Filter | None = None) -> Found[str]:
    matches = router.search(phrases, most_found(phrases), within=within)
    return Found((match.id for match in matches), matches.unmatched)


def needed_first(router: "Router", ids: Iterable[str], within: Filter | None = None) -> dict[str, list[str]]:
    """For each tool, those that a task usually calls before it. A destructive one has to be asked for."""
    index = router.snapshot.scope(router.settings.filters, within).index
    linked = {id: index.links.likely_before(index.row_of[id]) for id in ids if id in index.row_of}
    return {
        id: [index.ids[row] for row in rows if index.ids[row] not in index.destructive] for id, rows in linked.items()
    }


def note_on(found: Sequence[object], unmatched: Sequence[str], page: str = "") -> str:
    """What to say beside the tools of a search. A model that is only handed the nearest ones tends to use one."""
    if not found:
        return page or NOTHING_FOUND
    phrases = " or ".join(json.dumps(phrase[:100], ensure_ascii=False) for phrase in unmatched)
    doubt = phrases and f"No tool fits {phrases} well; these are only the nearest. Try other words, or do without."
    return f"{doubt}\n{page}".strip()


def _queries(description: str) -> Json:
    return {"type": "array", "items": {"type": "string"}, "description": description}


def _topics_of(tool: Tool) -> set[str]:
    return set(filter(str.isalpha, split_name(tool.name).lower().split())) - _NOT_TOPICS


def _start_of(description: str) -> str:
    """Not cut at a word, since some languages put no spaces between them."""
    text = _one_line(description[: 4 * _SUMMARY_CHARS])
    return text if len(text) <= _SUMMARY_CHARS else text[: _SUMMARY_CHARS - 1] + "…"


def _one_line(text: str) -> str:
    return " ".join(text.split())
