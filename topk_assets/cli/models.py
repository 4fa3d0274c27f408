"""`topk train` and `topk generate`."""

import json
import os
import re
import shlex
from typing import Annotated

import typer

from topk_assets.cli.build import run_recipe
from topk_assets.cli.flags import AsJson, apply_flags, command_with, given_flags, given_in, switch
from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path
from topk_assets.engine.progress import printable, show_log
from topk_assets.models import prepare_for

Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Seed of all that is random.")]

TrainCommand = command_with("model.*")


def train(
    context: typer.Context,
    data: Annotated[str, typer.Argument(help="A build or a blocks folder; or a recipe.")],
    out: Annotated[
        str | None,
        typer.Option(help="A new folder, or the same one to resume. For a recipe, its `out`."),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0, max=2**63 - 1, help="Seed of all that is random.", show_default="0, or `seeds`"
        ),
    ] = None,
    report: Annotated[bool, switch("--report", "For a recipe, also write report.html.")] = False,
    no_upload: Annotated[bool, switch("--no-upload", "Skip a recipe's mirror.")] = False,
) -> None:
    """Train a small model. Given a recipe, build it, then train and score all its models."""
    from topk_assets.engine.store import STUDY
    from topk_assets.recipe import read_settings, recipe_from
    from topk_assets.recipe.sections import ModelSpec

    prepare_for("topk train")
    show_log()
    if _is_recipe(data):
        settings, given = read_settings(local_path(data)), given_flags(context)
        if settings.get("model") is None:  # so that the cards and the report tell of the models
            settings["model"] = {}
        if seed is not None:
            given["model.seeds"] = [seed]
        if out:
            given["out"] = out
        apply_flags(settings, given)
        if no_upload:
            settings.pop("mirror", None)
        run_recipe(
            recipe_from(settings, origin=f"{data} with these flags"), train=True, report=report
        )
        return
    if os.path.isfile(os.path.expanduser(f"{data}/{STUDY}")):
        raise TopkError(
            f"{data} is a study. Give its recipe to train all arms, or an arm's folder."
        )
    if not out:
        raise TopkError("Give a folder for the model, as in --out runs/first. Or give a recipe.")
    if report:
        raise TopkError(f"--report is for a recipe, and {data} is none. Leave it out.")
    spec = ModelSpec.from_settings(given_in("model", context), origin="The flags")
    from topk_assets.models.train import Training

    training = Training(data, spec.size, spec.tokens, seed or 0, spec.checkpoints)
    training.note_stories(local_path(out))
    training.run(local_path(out))
    print(f"The model is in {out}. To try it: {shlex.join(['topk', 'generate', out])}")


def _is_recipe(data: str) -> bool:
    if re.match(r"[A-Za-z][\w+-]+:/", data) or local_path(data).is_dir():
        return False
    return data.lower().endswith((".yaml", ".yml")) or local_path(data).is_file()


def generate(
    model: Annotated[str, typer.Argument(help="A model's folder, or its Hub id.")],
    prompt: Annotated[
        str, typer.Option(help="Each sample's start, or a request to a chat model.")
    ] = "",
    count: Annotated[int, typer.Option("-n", min=1, max=100_000, help="How many samples.")] = 5,
    max_tokens: Annotated[
        int, typer.Option(min=1, max=1 << 20, help="Most new tokens in each.")
    ] = 200,
    seed: Seed = 0,
    lexicon: Annotated[
        str | None, typer.Option(help="A lexicon.json or word list.", show_default="the model's")
    ] = None,
    free: Annotated[bool, switch("--free", "Allow every word.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print samples that stay inside the vocabulary."""
    prepare_for("topk generate")
    from topk_assets.models.generate import generate_samples
    from topk_assets.vocabulary.lexicon import Lexicon

    samples = generate_samples(
        str(local_path(model)) if model.startswith("~") else model,
        lexicon=Lexicon.read(lexicon) if lexicon else None,
        prompt=prompt,
        count=count,
        tokens=max_tokens,
        seed=seed,
        is_free=free,
    )
    if as_json:
        print(json.dumps([sample._asdict() for sample in samples], indent=1))
    else:
        print(*(printable(sample.restored) for sample in samples), sep="\n\n---\n\n")
