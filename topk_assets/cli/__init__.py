"""The `topk` command. Each subcommand imports what it needs, so `topk --help` answers at once."""

import sys
from typing import Annotated

import typer

from topk_assets import progress
from topk_assets.cli import build, export, folders, models, show, sweep, switches, text
from topk_assets.errors import TopkError
from topk_assets.terminal import INTERRUPTED, collect_less

_CTRL_C = 130  # the exit code that typer gives it

app = typer.Typer(
    help="Build training data in a tiny, controlled vocabulary.",
    cls=switches.Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so tokens
)
app.command(cls=switches.Command)(folders.init)
app.command(cls=switches.Command)(build.build)
app.command(cls=switches.Command)(show.show)
app.command(cls=switches.Command)(sweep.sweep)
app.command(cls=switches.Command)(folders.verify)
app.command(cls=switches.Command)(export.export)
app.command(cls=switches.Command)(text.rewrite)
app.command(cls=switches.Command)(text.check)
app.command(cls=switches.Command)(models.train)
app.command(cls=switches.Command)(models.evaluate)
app.command(cls=switches.Command)(models.generate)


def _print_version(is_asked_for: bool) -> None:
    if is_asked_for:
        from importlib.metadata import version

        print(f"topk {version('topk_assets')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    collect_less()
    try:
        try:
            app()
        finally:
            progress.end_all()
    except SystemExit as end:
        if end.code == _CTRL_C:
            print(INTERRUPTED, file=sys.stderr)
        raise
    except TopkError as error:
        sys.exit(f"Error: {error}")
