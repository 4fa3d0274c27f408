"""The lines that a build ends with."""

from topk_assets.stages.build import Build
from topk_assets.stages.summary import describe_drops
from topk_assets.store import Manifest

_LEXICON = "  lexicon     {lemmas:,} lemmas, {forms:,} forms, {names:,} names"
SAMPLE_NOTICE = (
    "This is the packaged sample of model-written stories. For the full TinyStories corpus,\n"
    "run `topk init`, then the same command."
)


def closing_lines(build: Build, blocks: Manifest) -> list[str]:
    stories = build.require("stories").facts
    lines = [
        f"{build.recipe.name}: {blocks.name} "
        + ("is built" if blocks.name in build.computed else "was already up to date"),
        *_source_lines(build),
        *([_LEXICON.format_map(build.require("lexicon").facts)] if build.recipe.vocabulary else []),
        f"  stories     kept {stories['kept']:,} of {stories['read']:,}; "
        f"dropped: {describe_drops(stories)}",
        f"  tokenizer   {blocks.facts['vocab_size']:,} tokens",
    ]
    for split in ("train", "validation"):
        counts = (f"{blocks.facts[f'{split}_{n}']:,} {n}" for n in ("stories", "tokens", "blocks"))
        lines.append(f"  {split:<11} {', '.join(counts)}")
    lines.append(f"  blocks in   {build.store.root / blocks.name}")
    return [*lines, SAMPLE_NOTICE] if build.recipe.is_sample else lines


def _source_lines(build: Build) -> list[str]:
    if not build.recipe.is_mix:
        return [f"  source      {build.recipe.source_label} @ {build.plan.revision}"]
    lines = []
    for label, facts in build.require("stories").facts["sources"].items():
        line = f"  source      {label} @ {facts['revision'][:12]}: {facts['tokens']:,} tokens, "
        line += f"{facts['share_of_mix']:.1%} of the mix"
        if facts["short_by_tokens"]:
            line += f"; SHORT of its {facts['wanted_tokens']:,} ({facts['wanted_share']:.1%})"
        lines.append(line)
    return lines
