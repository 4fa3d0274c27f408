"""The report's sample of the kept stories: what was hidden, the edits, and the tokens."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc

from topk_assets.api import rewrite_with
from topk_assets.graph import Build
from topk_assets.report.findings import Example, Hidden, Stretch, TokenizerFit
from topk_assets.sources.sampling import sample_stories, some_of
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.text.columns import as_texts
from topk_assets.tokenization.encode import encoder_for
from topk_assets.tokenization.evaluate import evaluate
from topk_assets.vocabulary.rewriter import Rewriter

STORIES_COUNTED = 100_000
_STORIES, _RUNS = 256, 32
_CHARACTERS_READ = 20_000
_CHARACTERS_SHOWN = 1500
_CANDIDATES = 32
_EXAMPLES = 3
_LEMMAS_SHOWN = 30
_TOKENS_SHOWN = 120


class SampledStory(NamedTuple):
    place: str
    original: str | None
    text: str


@dataclass(frozen=True)
class KeptSample:
    hidden: Hidden
    stories: list[SampledStory]  # a few of those counted, cut to a bounded length


def sample_kept(files: list[Path]) -> KeptSample:
    counted, lemmas = 0, Counter[str]()
    for _, table in sample_stories(files, STORIES_COUNTED, ["unk_lemmas"]):
        counted += len(table)
        lemmas.update(pc.list_flatten(table["unk_lemmas"]).to_pylist())
    ranked = sorted(lemmas.items(), key=lambda pair: (-pair[1], pair[0]))
    stories = [
        SampledStory(
            f"Story {row['id']} in {path.name}",
            row["original"] and row["original"][:_CHARACTERS_READ],
            row["text"][:_CHARACTERS_READ],
        )
        for path, table in sample_stories(files, _STORIES, ["id", "original", "text"], _RUNS)
        for row in table.to_pylist()
    ]
    return KeptSample(Hidden(ranked[:_LEMMAS_SHOWN], counted), stories)


def choose_examples(stories: list[SampledStory], rewriter: Rewriter) -> list[Example]:
    """Each one shows the most rules that those before it do not."""

    def rules_in(example: Example) -> set[str]:
        return {each.rule for each in example.stretches if each.rule}

    left = [_explain(story, rewriter) for story in some_of(stories, _CANDIDATES)]
    chosen, shown = list[Example](), set[str]()
    while left and len(chosen) < _EXAMPLES:
        chosen.append(max(left, key=lambda e: (len(rules_in(e) - shown), len(rules_in(e)))))
        left.remove(chosen[-1])
        shown |= rules_in(chosen[-1])
    return chosen


def _explain(story: SampledStory, rewriter: Rewriter) -> Example:
    assert story.original
    again = rewrite_with(rewriter, story.original)
    shown = _CHARACTERS_SHOWN
    before, after = story.original[:shown], story.text[:shown]
    # It sees only the opening of a very long story, and a passage without the rest of its own.
    if again.text[:shown] != after:
        note = f"Its edits could not be traced. Up to {shown:,} characters are shown."
        return Example(story.place, [Stretch(before, after)], note)
    stretches, done = [], 0
    for edit in again.edits:
        if edit.end > shown:
            before = before[: edit.start]
            break
        stretches += [Stretch(same := before[done : edit.start], same)]
        stretches += [Stretch(edit.old, edit.new, edit.rule)]
        done = edit.end
    is_whole = len(story.original) <= shown
    rest = before[done:] + ("" if is_whole else "…")
    return Example(
        story.place, [*stretches, Stretch(rest, rest)], None if is_whole else "Its opening"
    )


def tokenizer_fit(
    build: Build, tokenizer: TokenizerStep, stories: list[SampledStory]
) -> TokenizerFit:
    facts, texts = build.facts(tokenizer), [story.text for story in stories]
    encoder = encoder_for(tokenizer.read(build))
    if not (split := facts["measured_on"]):  # in a mix, a given tokenizer comes before any story
        split = "train"
        facts = evaluate(
            encoder, texts, tokenizer.lexicon.read(build).forms if tokenizer.lexicon else ()
        )
    count = int(facts["roundtrip_exact"].partition("/")[2])
    ids = encoder.encode(as_texts(texts[:1]))[0][:_TOKENS_SHOWN]
    return TokenizerFit(
        tokenizer.spec.kind,
        facts,
        f"{count:,} stories of the {split} split",
        [encoder.decode([token]) for token in ids],
    )
