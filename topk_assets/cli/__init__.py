"""The `topk` command. Each subcommand imports what it needs, so `topk --help` answers at once.

Help in which a switch is not shown as taking a `<bool>`.
"""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from topk_assets.cli import build, folders, models, sweep, text
from topk_assets.cli import folders as export
from topk_assets.cli import folders as show
from topk_assets.engine import progress
from topk_assets.engine.errors import TopkError
from topk_assets.engine.progress import INTERRUPTED, collect_less


class _BareSwitches:
    def get_params(self, ctx: Any) -> Any:
        params = super().get_params(ctx)  # type: ignore[misc]
        for param in params:
            if getattr(param, "is_flag", False):
                param.metavar = ""
        return params


class Command(_BareSwitches, TyperCommand):
    pass


class Group(_BareSwitches, TyperGroup):
    pass


_CTRL_C = 130  # the exit code that typer gives it

app = typer.Typer(
    help="Build training data in a tiny, controlled vocabulary.",
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so tokens
)
app.command(cls=Command)(folders.init)
app.command(cls=Command)(build.build)
app.command(cls=Command)(show.show)
app.command(cls=Command)(sweep.sweep)
app.command(cls=Command)(folders.verify)
app.command(cls=Command)(export.export)
app.command(cls=Command)(text.rewrite)
app.command(cls=Command)(text.check)
app.command(cls=Command)(models.train)
app.command(cls=Command)(models.evaluate)
app.command(cls=Command)(models.generate)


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
