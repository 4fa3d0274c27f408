"""`topk train` and `topk generate`."""

import json
import shlex
from typing import Annotated

import typer

from topk_assets.cli.flags import AsJson, command_with, given_in, switch
from topk_assets.engine.paths import local_path
from topk_assets.engine.progress import printable, show_log
from topk_assets.models import require_extra

Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Seed of all that is random.")]

TrainCommand = command_with("model.*")


def train(
    context: typer.Context,
    data: Annotated[str, typer.Argument(help="A build, or a blocks folder.")],
    out: Annotated[str, typer.Option(help="A new folder. Give the same one again to resume.")],
    seed: Seed = 0,
) -> None:
    """Train a small model, and save it for AutoModelForCausalLM."""
    from topk_assets.recipe.sections import ModelSpec

    spec = ModelSpec.from_settings(given_in("model", context), origin="The flags")
    require_extra("topk train")
    from topk_assets.models.train import Training

    show_log()
    Training(data, spec.size, spec.tokens, seed).run(local_path(out))
    print(f"The model is in {out}. To try it: {shlex.join(['topk', 'generate', out])}")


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
    require_extra("topk generate")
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
