"""`toolbudget rewrite`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from toolbudget.atomic import check_output, has_content
from toolbudget.cli.asking_options import (
    ANSWER_SECONDS,
    ApiName,
    BaseUrl,
    DryRun,
    Workers,
    exit_if_failed,
    refuse_output_among_tools,
    state_cost,
)
from toolbudget.cli.common import printable
from toolbudget.cli.source_options import Connect, Imports, Paths, ServerName, load_sources
from toolbudget.lint.rewrite.file import NO_REWRITES, Rewrites
from toolbudget.lint.rewrite.job import RewriteJob, RewritePlan
from toolbudget.lint.size import tool_tokens
from toolbudget.llm import ChatModel
from toolbudget.plural import plural
from toolbudget.progress import StderrProgress
from toolbudget.tool import Tool


def command(
    model: Annotated[str, typer.Option("--model", "-m", help="The chat model that writes the descriptions.")],
    paths: Paths = None,
    connect: Connect = None,
    imports: Imports = None,
    server: ServerName = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="An earlier run's is resumed.")] = Path(
        "rewrites.json"
    ),
    min_tokens: Annotated[int, typer.Option(min=0, help="Leave smaller tools as they are.")] = 0,
    retry_fallbacks: Annotated[
        bool, typer.Option("--retry-fallbacks", help="Ask again about tools whose rewrites were refused.")
    ] = False,
    dry_run: DryRun = False,
    base_url: BaseUrl = None,
    api: ApiName = None,
    workers: Workers = 4,
) -> None:
    """Write shorter descriptions for tools that have none yet, or that changed since the last run.

    The key comes from OPENAI_API_KEY or ANTHROPIC_API_KEY; for another host, from TOOLBUDGET_LLM_KEY.
    """
    refuse_output_among_tools(output, paths or ())
    check_output(output, "rewrites file", Rewrites.load, [*(paths or ()), *(connect or ())])
    chat = ChatModel(model, base_url, timeout=ANSWER_SECONDS, api=api)
    tools = load_sources(paths, connect, imports, server)
    plan = RewritePlan(
        tools, Rewrites.load(output) if has_content(output) else NO_REWRITES, min_tokens, retry_fallbacks
    )
    if plan.batches:
        state_cost(model, len(plan.originals), len(tools), len(plan.batches), plan.estimate(model))
    else:
        print(f"Nothing to ask: of {plural(len(tools), 'tool')}, each is rewritten, too small or not described.")
    if dry_run:
        return
    job = RewriteJob(plan, chat, model, output, StderrProgress("toolbudget: rewriting tools"))
    if plan.batches or not has_content(output):
        job.write()  # a path that cannot be written fails before anything is paid for
    job.run(plan.batches, workers)
    fallbacks = [entry for entry in job.added if entry.fallback]
    for entry in fallbacks:
        print(printable(f"{entry.id}: falls back to the plain trim: {entry.fallback:.500}"), file=sys.stderr)
    if job.added:
        print(f"Rewrote {plural(len(job.added) - len(fallbacks), 'tool')}; {len(fallbacks):,} fell back.")
        print(_saving(tools, Rewrites(job.entries.values())))
        print(printable(f"Review {output}, then use --rewrites {output}"))
    exit_if_failed(job.failed)


def _saving(tools: list[Tool], rewrites: Rewrites) -> str:
    before = sum(map(tool_tokens, tools))
    after, plain = (
        sum(tool_tokens(one.trim(tool, "concise").tool) for tool in tools) for one in (rewrites, NO_REWRITES)
    )
    return f"{before:,} -> {after:,} tokens, {1 - after / before:.1%} saved (plain trim: {1 - plain / before:.1%})."
