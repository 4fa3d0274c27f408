"""`topk evaluate`."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topk_assets.cli.flags import AsJson, command_with, given_in
from topk_assets.engine.errors import TopkError, explain_disk_errors
from topk_assets.engine.paths import local_path
from topk_assets.engine.progress import printable, show_log
from topk_assets.models import prepare_for

if TYPE_CHECKING:
    from topk_assets.models.score import Model

EvaluateCommand = command_with("scores.*")


def evaluate(
    context: typer.Context,
    models: Annotated[list[str], typer.Argument(help="Models' folders, or Hub ids as owner/name.")],
    data: Annotated[str, typer.Option(help="The build whose validation stories are scored.")],
    csv: Annotated[
        str | None, typer.Option(help="A new folder for every table and plot.", metavar="DIR")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give models' loss and their accuracy on minimal pairs, and say which is better."""
    prepare_for("topk evaluate")
    from topk_assets.models.pair_files import read_all
    from topk_assets.recipe.sections import ScoresSpec
    from topk_assets.report.scores import as_lines
    from topk_assets.tokens.blocks import BlockFolder

    show_log()
    spec = ScoresSpec.from_settings(given_in("scores", context), origin="The flags")
    blocks = BlockFolder.open(_blocks_in(local_path(data)))
    validation = sorted(blocks.path.parent.glob("data/validation-*.parquet"))
    if not validation:
        raise TopkError(f"{data} has no data/validation files. Give the `out` folder of a build.")
    pairs, out = read_all(spec), _empty_folder(csv) if csv else None
    from topk_assets.models import score  # torch is slow to import, so mistakes come first

    found = score.evaluate(_told_apart(list(map(_model, models))), blocks, validation, pairs)
    scores = found.scores
    print(json.dumps(scores, indent=1) if as_json else printable("\n".join(as_lines(scores))))
    if out:
        from topk_assets.report.plots import score_plots
        from topk_assets.report.score_files import write_tables

        with explain_disk_errors(out):
            write_tables(scores, found.of_pairs(), out)
            for name, plot in score_plots(scores).items():
                (out / name).write_text(plot, "utf-8")


def _empty_folder(name: str) -> Path:
    folder = local_path(name)
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise TopkError(f"{name} is not an empty folder. Give a new or empty one as --csv.")
    with explain_disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _model(name: str) -> "Model":
    """`runs/typo` is a mistyped folder if there is a `runs`, and is not asked of the Hub."""
    from huggingface_hub import snapshot_download

    from topk_assets.engine.hub_client import call_hub
    from topk_assets.models.folder import CHECKPOINTS, CURVE_FILE, SEEN_FILE
    from topk_assets.models.network import without_bars
    from topk_assets.models.score import Model

    folder = local_path(name)
    if folder.parent.is_dir() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        folder = Path(os.path.abspath(folder))
        return Model(folder.name, folder)
    wanted = ["*.json", "*.model", SEEN_FILE, CURVE_FILE, f"{CHECKPOINTS}/*"]
    with without_bars():
        fetched = call_hub(
            lambda: snapshot_download(name, allow_patterns=wanted),
            f"find {name}, which is no folder, on the Hub",
        )
    return Model(name, Path(fetched), name)


def _told_apart(models: list["Model"]) -> list["Model"]:
    """`a/model` and `b/model` would be taken for one, so they go by more of their paths."""
    named = []
    for model in models:
        alike = {other.folder for other in models if other.name == model.name}
        path = model.folder.relative_to(os.path.commonpath([*alike]))
        named.append(model._replace(name=path.as_posix()) if len(alike) > 1 else model)
    return named


def _blocks_in(folder: Path) -> Path:
    """Every length has the same text. A study is scored on its smallest arm."""
    from topk_assets.engine.store import STUDY, arms_of

    if (folder / STUDY).is_file():
        folder /= arms_of(folder)[0]
    return min(folder.glob("blocks*/meta.json"), default=folder / "meta.json").parent
