"""The `topk` command. Each subcommand imports what it needs, so `topk --help` answers at once."""

import sys
from typing import Annotated

import typer

from topk_assets.cli import build, evaluate, folders, models, retell, text
from topk_assets.engine import progress
from topk_assets.engine.errors import TopkError

_CTRL_C = 130  # the exit code that typer gives it

app = typer.Typer(
    help="Build training data in a tiny, controlled vocabulary.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so tokens
)
app.command()(folders.init)
app.command(cls=build.BuildCommand)(build.build)
app.command()(folders.show)
app.command(cls=build.SweepCommand)(build.sweep)
app.command()(retell.retell)
app.command()(folders.verify)
app.command()(folders.export)
app.command(cls=text.RewriteCommand)(text.rewrite)
app.command(cls=text.CheckCommand)(text.check)
app.command(cls=models.TrainCommand)(models.train)
app.command(cls=evaluate.EvaluateCommand)(evaluate.evaluate)
app.command()(models.generate)


def _print_version(is_asked_for: bool) -> None:
    if is_asked_for:
        from importlib.metadata import version

        print(f"topk {version('topk_assets')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version.", metavar=""),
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
