"""What `serve`, `keys` and `registry` share."""

from typing import Annotated

import typer

DatabaseAddress = Annotated[
    str, typer.Option("--database", envvar="TOOLBUDGET_DATABASE", help="A SQLite file, or a postgresql:// URL.")
]


def command_group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
