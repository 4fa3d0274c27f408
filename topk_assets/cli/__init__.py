"""The `topk` command. Each subcommand imports what it needs, so `topk --help` answers at once."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer
from typer.core import TyperCommand

from topk_assets.cli import build, evaluate, folders, models, retell, text
from topk_assets.engine import progress
from topk_assets.engine.errors import TopkError

_CTRL_C = 130  # the exit code that typer gives it

app = typer.Typer(
    help="Build training data in a tiny, controlled vocabulary.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # the boxed help gives each switch a value, `<bool>`
    pretty_exceptions_enable=False,  # they can print local variables, and so tokens
)


def _add(function: Callable[..., None], cls: type[TyperCommand] | None = None) -> None:
    first_sentence = (function.__doc__ or "").partition("\n")[0].partition(". ")[0].rstrip(".")
    app.command(cls=cls, short_help=f"{first_sentence}.")(function)  # typer would cut it short


_add(folders.init)
_add(build.build, build.BuildCommand)
_add(folders.show)
_add(build.sweep, build.SweepCommand)
_add(retell.retell)
_add(folders.verify)
_add(folders.export)
_add(text.rewrite, text.RewriteCommand)
_add(text.check, text.CheckCommand)
_add(models.train, models.TrainCommand)
_add(evaluate.evaluate, evaluate.EvaluateCommand)
_add(models.generate)


def _print_version(is_asked_for: bool) -> None:
    if is_asked_for:
        from importlib.metadata import version

        print(f"topk {version('topk_assets')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    progress.collect_less()
    progress.remember_ctrl_c()
    try:
        try:
            app()
        finally:
            progress.end_all()
    except SystemExit as end:
        if end.code == _CTRL_C:
            print(progress.INTERRUPTED, file=sys.stderr)
        raise
    except TopkError as error:
        sys.exit(f"Error: {error}")
