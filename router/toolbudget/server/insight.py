"""Where a registry's tokens go, and what the linter says of one of its tools."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from toolbudget.formats.write import dump_tool
from toolbudget.lint.rules import RULES
from toolbudget.lint.run import lint_tools
from toolbudget.lint.settings import Settings
from toolbudget.lint.size import DEFAULT_MAX_TOOL_TOKENS
from toolbudget.lint.trim import TrimLevel
from toolbudget.selection.variants import UNTRIMMED
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import answer, answer_list
from toolbudget.server.service import RegistryName, Service, enter
from toolbudget.server.tools import ToolId
from toolbudget.tokens.counter import counter_for
from toolbudget.tokens.models import DEFAULT_WINDOW, known_window
from toolbudget.tool import Json, Tool

router = APIRouter(prefix="/v1/registries/{registry}", tags=["registries"])
ModelQuery = Annotated[str | None, Query(max_length=1000, description="The service's own by default.")]
Change = Literal["same", "removed", "added"]
_SIBLINGS = 200
_MOST_COMPARED = 4_000
_WORDS = re.compile(r"\w+ ?|\\.|\s+|.")


class ToolSize(BaseModel):
    id: str
    server: str | None
    name: str
    tokens: int


class Counted(BaseModel):
    model: str
    assumed: bool = Field(description="Whether no bill of this model was seen, so that its counts are a guess.")


class Sizes(Counted):
    total: int
    tools: list[ToolSize]


class Review(Counted):
    findings: list[Json]
    before: int
    after: int
    diff: list[tuple[Change, str]]


@router.get("/tokens", response_model=Sizes)
def read_tokens(registry: RegistryName, request: Request, model: ModelQuery = None) -> Response:
    """What each tool that can be sent costs untrimmed, as the model bills it."""
    service = enter(request, "route", registry)
    held, within = service.registries.current(registry), grant_of(request).within
    counter = counter_for(model := _model_name(service, model))
    scope = held.scope(within)
    sizes = [scope.prepared.tokens(tool.id, counter, UNTRIMMED) for tool in scope.tools]
    rows = (
        {"id": tool.id, "server": tool.server, "name": tool.name, "tokens": tokens}
        for tool, tokens in zip(scope.tools, sizes, strict=True)
    )
    return answer_list("tools", rows, {**_counted(model), "total": sum(sizes)})


@router.get("/findings/{id:path}", response_model=Review)
def review_tool(
    registry: RegistryName, id: ToolId, request: Request, level: TrimLevel = "concise", model: ModelQuery = None
) -> Response:
    """A tool's lint findings, and the trim of its whole definition as a diff. Tokens are counted as `/tokens` does."""
    service = enter(request, "route", registry)
    held, within = service.registries.current(registry), grant_of(request).within
    counter = counter_for(model := _model_name(service, model))
    prepared, registered = held.scope(within).prepared, held.tool(id, within)
    tool = prepared.rewritten(id) or registered
    siblings = [one for one in held.tools(within) if one.server == tool.server and one.id != id][:_SIBLINGS]
    settings = Settings(
        model=model,
        window=known_window(model) or DEFAULT_WINDOW,
        max_tool_tokens=held.policy.max_tool_tokens or DEFAULT_MAX_TOOL_TOKENS,
    )
    findings = [
        {"rule": finding.rule, "severity": finding.severity, "fix": RULES[finding.rule].fix}
        | {"path": place.path, "message": place.message, "tokens_saved": place.tokens_saved}
        for finding in lint_tools([tool, *siblings], settings).findings
        for place in finding.places
        if place.tool == id
    ]
    before, after = (
        _lines(held.view(within).shown(one)) for one in (tool, prepared.rewrites.trim(registered, level).tool)
    )
    diff = [(change, text) for change, text in _diff(before, after) if text]
    sizes = {"before": prepared.tokens(id, counter, UNTRIMMED), "after": prepared.tokens(id, counter, level)}
    return answer({**_counted(model), "findings": findings, **sizes, "diff": diff})


def _model_name(service: Service, asked: str | None) -> str:
    return asked or service.settings.model or counter_for(None).model


def is_assumed(model: str) -> bool:
    """Whether its counts are a guess. A mistyped name may still look like one of a known family."""
    counter = counter_for(model)
    return counter.assumed or counter.family == "other" or not known_window(model)


def _counted(model: str) -> Json:
    return {"model": model, "assumed": is_assumed(model)}


def _lines(tool: Tool) -> list[str]:
    return json.dumps(dump_tool(tool), indent=2, ensure_ascii=False).splitlines(keepends=True)


def _diff(before: Sequence[str], after: Sequence[str], are_lines: bool = True) -> Iterator[tuple[Change, str]]:
    """By line, and then by word within the lines that changed."""
    steps = [("replace", 0, len(before), 0, len(after))]
    if len(before) + len(after) <= _MOST_COMPARED:  # comparing takes quadratic time
        steps = list(SequenceMatcher(None, before, after, autojunk=False).get_opcodes())
    for step, start, end, new_start, new_end in steps:
        old, new = "".join(before[start:end]), "".join(after[new_start:new_end])
        if step == "equal":
            yield "same", old
        elif step == "replace" and are_lines:
            yield from _diff(_WORDS.findall(old), _WORDS.findall(new), are_lines=False)
        else:
            yield "removed", old
            yield "added", new
