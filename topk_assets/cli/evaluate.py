"""`topk evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from topk_assets.cli.flags import AsJson, command_with, given_in
from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path
from topk_assets.engine.progress import printable, show_log
from topk_assets.models import require_extra

EvaluateCommand = command_with("scores.*")


def evaluate(
    context: typer.Context,
    models: Annotated[list[str], typer.Argument(help="One model's folder, or several to compare.")],
    data: Annotated[str, typer.Option(help="The build whose validation stories are scored.")],
    as_json: AsJson = False,
) -> None:
    """Give models' loss and their accuracy on minimal pairs, beside simple baselines."""
    require_extra("topk evaluate")
    from topk_assets.models import score
    from topk_assets.models.pairs import find_files
    from topk_assets.report.scores import as_lines
    from topk_assets.tokens.blocks import BlockFolder

    show_log()
    blocks = BlockFolder.open(_blocks_in(local_path(data)))
    validation = sorted(blocks.path.parent.glob("data/validation-*.parquet"))
    if not validation:
        raise TopkError(f"{data} has no data/validation files. Give the `out` folder of a build.")
    folders = [local_path(model).absolute() for model in models]
    pair_files = find_files(given_in("scores", context).get("pairs", ()))
    scores = score.evaluate(folders, blocks, validation, pair_files)
    print(json.dumps(scores, indent=1) if as_json else printable("\n".join(as_lines(scores))))


def _blocks_in(folder: Path) -> Path:
    """Every length has the same text. A study is scored on its smallest arm."""
    from topk_assets.engine.store import STUDY, arms_of

    if (folder / STUDY).is_file():
        folder /= arms_of(folder)[0]
    return min(folder.glob("blocks*/meta.json"), default=folder / "meta.json").parent
