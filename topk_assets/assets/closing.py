"""The lines that a build ends with."""

import importlib.util
import shlex
import sys
from collections.abc import Iterator

from topk_assets.errors import install_command
from topk_assets.recipe import SAMPLE_FOLDER
from topk_assets.stages.build import Build
from topk_assets.stages.summary import describe_drops
from topk_assets.store import Manifest
from topk_assets.text.split import SPLITS

_LEXICON = "  lexicon     {lemmas:,} lemmas, {forms:,} forms, {names:,} names"
SAMPLE_NOTICE = (
    "This is the packaged sample of model-written stories. For the full TinyStories corpus,\n"
    "run `topk init`, then the same command."
)


def closing_lines(build: Build, blocks: Manifest) -> Iterator[str]:
    state = "is built" if blocks.name in build.computed else "was already up to date"
    yield f"{build.recipe.name}: {blocks.name} {state}"
    yield from _source_lines(build)
    if build.recipe.vocabulary:
        yield _LEXICON.format_map(build.require("lexicon").facts)
    if not build.recipe.reads_ids:
        stories = build.require("stories").facts
        kept = f"kept {stories['kept']:,} of {stories['read']:,}"
        yield f"  stories     {kept}; dropped: {describe_drops(stories)}"
    yield f"  tokenizer   {blocks.facts['vocab_size']:,} tokens"
    units = ("sentences" if build.recipe.reads_ids else "stories", "tokens", "blocks")
    for split in SPLITS:
        counts = (f"{blocks.facts[f'{split}_{unit}']:,} {unit}" for unit in units)
        yield f"  {split:<11} {', '.join(counts)}"
    yield f"  blocks in   {build.store.root / blocks.name}"
    if build.recipe.is_sample:
        yield SAMPLE_NOTICE
    yield from how_to_train(build, blocks.name)


def how_to_train(build: Build, blocks: str) -> list[str]:
    in_wheel, in_checkout = (
        SAMPLE_FOLDER / "train.py",
        SAMPLE_FOLDER.parents[1] / "examples/train.py",
    )
    script = in_wheel if in_wheel.exists() else in_checkout
    flags = (
        "--data",
        build.store.root / blocks,
        "--output_dir",
        f"runs/{build.recipe.name}-{blocks}",
    )
    first = "" if importlib.util.find_spec("torch") else f", after `{install_command('torch')}`"
    command = shlex.join(map(str, (sys.executable, script, *flags)))
    return [f"To train a tiny model on it{first}:", f"  {command}"]


def _source_lines(build: Build) -> Iterator[str]:
    if not build.recipe.is_mix:
        yield f"  source      {build.recipe.source_label} @ {build.plan.revision}"
        return
    for label, facts in build.require("stories").facts["sources"].items():
        line = f"  source      {label} @ {facts['revision'][:12]}: {facts['tokens']:,} tokens, "
        line += f"{facts['share_of_mix']:.1%} of the mix"
        if facts["short_by_tokens"]:
            line += f"; SHORT of its {facts['wanted_tokens']:,} ({facts['wanted_share']:.1%})"
        yield line
