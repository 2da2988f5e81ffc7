"""What the commands that ask the user's chat model share: their flags, and what they say of cost and failures."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from toolbudget.asking import Estimate
from toolbudget.cli.common import printable
from toolbudget.errors import InputError
from toolbudget.plural import plural

ANSWER_SECONDS = 600  # a local model writes a few tokens a second

DryRun = Annotated[bool, typer.Option("--dry-run", help="State the cost, and ask the model nothing.")]
BaseUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible or Anthropic endpoint.")]
ApiName = Annotated[str | None, typer.Option(help="openai or anthropic, where the URL does not tell.")]
Workers = Annotated[int, typer.Option(min=1, max=64, help="Requests at a time.")]


def refuse_output_among_tools(output: Path, paths: Sequence[str]) -> None:
    for path in paths:
        if output.resolve().is_relative_to(Path(path).expanduser().resolve()) and not output.name.startswith("."):
            raise InputError(f"{output} would be read as tools from {path} from now on; pass an --output outside it")


def state_cost(model: str, asked: int, tools: int, requests: int, estimate: Estimate) -> None:
    input_tokens, output_tokens, usd = estimate
    money = "at a price that is not known" if usd is None else "under $0.01" if usd < 0.01 else f"about ${usd:,.2f}"
    cost = (
        f"To ask {model}: {asked:,} of {plural(tools, 'tool')}, in {plural(requests, 'request')}. "
        f"That is {input_tokens:,} tokens in and about {output_tokens:,} out, {money}."
    )
    print(printable(cost), flush=True)


def exit_if_failed(failed: Mapping[str, str]) -> None:
    for id, cause in failed.items():
        print(printable(f"{id}: {cause}; run again to retry"), file=sys.stderr)
    if failed:
        raise typer.Exit(1)
