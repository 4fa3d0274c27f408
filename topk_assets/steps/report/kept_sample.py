"""The report's sample of the kept stories: what was hidden, the edits, and the tokens."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.api import rewrite_with
from topk_assets.graph import Build
from topk_assets.report.findings import Example, Hidden, Stretch, TokenizerFit
from topk_assets.steps.report.source_sample import spread
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.text.columns import as_texts
from topk_assets.tokenization.encode import encoder_for
from topk_assets.tokenization.evaluate import evaluate
from topk_assets.vocabulary.rewriter import Rewriter

ROW_GROUPS = 32  # of about 2 MB of text each
_STORIES = 256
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


def spread_row_groups(files: list[Path], count: int) -> list[tuple[Path, int]]:
    every = [(file, n) for file in files for n in range(pq.read_metadata(file).num_row_groups)]
    return spread(every, count)


def sample_kept(build: Build, files: list[Path]) -> KeptSample:
    groups = spread_row_groups(files, ROW_GROUPS)
    read = partial(_read_group, _STORIES // len(groups))
    counted, lemmas, stories = 0, Counter[str](), list[SampledStory]()
    for rows, found, few in build.workers.map(read, groups):
        counted, lemmas, stories = counted + rows, lemmas + found, stories + few
    ranked = sorted(lemmas.items(), key=lambda pair: (-pair[1], pair[0]))
    return KeptSample(Hidden(ranked[:_LEMMAS_SHOWN], counted), stories)


def _read_group(
    wanted: int, group: tuple[Path, int]
) -> tuple[int, Counter[str], list[SampledStory]]:
    path, number = group
    with pq.ParquetFile(path) as file:
        table = file.read_row_group(number, ["id", "original", "text", "unk_lemmas"], False)
    stories = [
        SampledStory(
            f"Story {row['id']} in {path.name}",
            row["original"] and row["original"][:_CHARACTERS_READ],
            row["text"][:_CHARACTERS_READ],
        )
        for row in table.take(spread(range(len(table)), wanted)).to_pylist()
    ]
    return len(table), Counter(pc.list_flatten(table["unk_lemmas"]).to_pylist()), stories


def choose_examples(stories: list[SampledStory], rewriter: Rewriter) -> list[Example]:
    """Each one shows the most rules that those before it do not."""

    def rules_in(example: Example) -> set[str]:
        return {each.rule for each in example.stretches if each.rule}

    left = [_explain(story, rewriter) for story in spread(stories, _CANDIDATES)]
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
