"""The `topk` command. Each subcommand imports what it needs, so `topk --help` answers at once."""

import gc
import sys

import typer

from topk_assets.cli import build, export, folders, sweep, text
from topk_assets.errors import TopkError

app = typer.Typer(
    help="Build training data in a tiny, controlled vocabulary.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so tokens
)
app.command()(folders.init)
app.command()(build.build)
app.command()(sweep.sweep)
app.command()(folders.verify)
app.command()(export.export)
app.command()(text.rewrite)
app.command()(text.check)


def main() -> None:
    # Dagster makes many lasting objects, and collecting them costs 0.7 s on the way in and out.
    gc.set_threshold(100_000)
    try:
        app()
    except TopkError as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()
