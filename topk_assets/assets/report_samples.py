"""What the report looks at besides the counts, in a time that does not grow with the corpus.

Of each source it reads short runs of rows, to see which were kept. Of the kept stories it reads a
few, for what was hidden, the edits and the tokens.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.assets.samples import rows_of_mixed, take_census_of
from topk_assets.assets.source import MixedSource, OnlySource
from topk_assets.assets.stories import Stories, StoryFiles
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.graph import Build, Facts
from topk_assets.engine.story_files import SPLITS
from topk_assets.engine.texts import Array, as_texts, count_words
from topk_assets.recipe import SourceSpec, VocabularySpec
from topk_assets.report.findings import Edited, Example, Hidden, Skew, Stretch, TokenizerFit
from topk_assets.sources.rows import RowRange
from topk_assets.sources.sampling import sample_stories, some_of
from topk_assets.sources.source import Source
from topk_assets.stories.api import rewrite_with
from topk_assets.stories.judge import Judge
from topk_assets.tokens.encode import encoder_for, evaluate
from topk_assets.vocabulary.edits import Outcome
from topk_assets.vocabulary.lexicon import Census
from topk_assets.vocabulary.rewriter import Rewriter
from topk_assets.vocabulary.substitutes.choose import NAME_RULE

RUNS = 32  # shared among the sources
RUN_ROWS = 1000
RUN_BYTES = 4 << 20
_LEAST_RUNS = 8  # of each source of a mix

# Rows, and the story files that hold the kept ones. A mix's ids cannot be traced, so it has none.
_Run = tuple[RowRange, list[Path]]

STORIES_COUNTED = 100_000
_STORIES_REWRITTEN = 5000
_STORIES, _RUNS = 256, 32
_CHARACTERS_READ = 20_000
_CHARACTERS_SHOWN = 1500
_CANDIDATES = 32
_EXAMPLES = 3
_LEMMAS_SHOWN = 30
_TOKENS_SHOWN = 120
_WORD = re.compile(r"\w+(?:['-]\w+)*")


@dataclass(frozen=True)
class SourceSample:
    rows: int
    lengths: Array  # of the rows that have a text: filters leave none
    is_kept: Array
    words: Census
    kept_words: Census

    def __add__(self, later: "SourceSample") -> "SourceSample":
        return SourceSample(
            self.rows + later.rows,
            np.concatenate([self.lengths, later.lengths]),
            np.concatenate([self.is_kept, later.is_kept]),
            self.words + later.words,
            self.kept_words + later.kept_words,
        )

    @property
    def skew(self) -> Skew:
        return Skew.of(self.lengths, self.is_kept, uses_in(self.words), uses_in(self.kept_words))


def sample_source(build: Build, stories: Stories, steps: Sequence[StoryFiles]) -> SourceSample:
    """`steps` are all those of one source."""
    recipe, source = stories.recipe, steps[0].source
    if isinstance(source, OnlySource):
        chosen = _choose_runs(source.snapshot(build).first(recipe.limit), RUNS)
        files = [path for split in SPLITS for path in stories.story_files(build, split)]
        runs = [(rows, _files_of(rows, source.shards(build), files)) for rows in chosen]
    else:
        assert isinstance(source, MixedSource)
        count = max(RUNS // len(recipe.source), _LEAST_RUNS)
        ranges = rows_of_mixed(build, source, rows=count * RUN_ROWS, size=count * RUN_BYTES)
        runs = [(rows, []) for rows in _choose_runs(ranges, count)]
    rules = (recipe.vocabulary or VocabularySpec()).rules
    read = partial(_read_run, steps[0].judge(build), rules)
    none = take_census_of(rules, [as_texts([])])  # a source of a mix may have no rows
    return sum(
        build.workers.map(read, runs),
        SourceSample(0, np.zeros(0, int), np.zeros(0, bool), none, none),
    )


def _choose_runs(ranges: list[RowRange], count: int) -> list[RowRange]:
    starts = [(rows, at) for rows in ranges for at in range(rows.start, rows.stop, RUN_ROWS)]
    return [rows.range(at, at + RUN_ROWS) for rows, at in some_of(starts, count)]


def _files_of(rows: RowRange, shards: dict[str, RowRange], files: list[Path]) -> list[Path]:
    keys = {
        key
        for key, shard in shards.items()
        if shard.held_out == rows.held_out and shard.start < rows.stop and rows.start < shard.stop
    }
    return [path for path in files if path.stem.partition("-")[2] in keys]


def _read_run(judge: Judge, rules: str, run: _Run) -> SourceSample:
    rows, stories = run
    batch = next(rows.read(RUN_ROWS))
    sizes = np.cumsum(pc.binary_length(batch["text"]).fill_null(0))
    batch = batch[: int(np.searchsorted(sizes, RUN_BYTES)) + 1]
    rows = rows.range(rows.start, rows.start + len(batch))
    if stories:
        within = [("id", ">=", rows.start), ("id", "<", rows.stop)]
        ids = [pq.read_table(file, columns=["id"], filters=within)["id"] for file in stories]
    else:
        ids = [documents.kept["id"] for documents in judge.stories(rows)]
    is_kept = np.isin(np.arange(rows.start, rows.stop), np.concatenate(ids))
    has_text = np.asarray(batch["dropped"]) < 0
    texts = judge.texts_of(batch).filter(has_text)
    is_kept = is_kept[has_text]
    words = take_census_of(rules, [texts]), take_census_of(rules, [texts.filter(is_kept)])
    return SourceSample(len(batch), count_words(texts), is_kept, *words)


def uses_in(census: Census) -> Counter[str]:
    uses: Counter[str] = Counter()
    for token, counts in census.rows():
        if token[0].isalpha():
            uses[token.lower()] += sum(counts)
    return uses


def bounds_on_reading(source: Source, facts: Facts, limit: int | None) -> Iterator[str]:
    """A sentence for each bound, unless the source is known to end before it.

    `facts` are those of all the source's stories.
    """
    spec, files, stops = source.spec, source.listing.files, list[str]()
    by_split = facts["read_train"], facts["read_validation"]
    if limit and limit <= (max(by_split) if spec.has_own_validation else facts["read"]):
        each = " for each split" if spec.has_own_validation else ""
        stops.append(f"Reading stopped at the limit of {limit:,} rows{each}.")
    if facts.get("wanted_tokens") and not facts["short_by_tokens"]:
        stops.append(f"Reading stopped at the quota of {facts['wanted_tokens']:,} tokens.")
    if capped := facts.get("files_capped"):
        stops.append(f"per_shard_cap_tokens cut {capped:,} file(s) short.")
    yield from stops

    (start, stop), *others = spans = _spans(spec)
    rows_read = facts["read_train" if spec.validation_split else "read"]
    ended_first = stop == math.inf or (rows_read < stop and not stops)
    if start or others or not ended_first:
        keys = (
            "keys rows and validation_rows select" if spec.validation_rows else "key rows selects"
        )
        ends = (f"{a:,} " + ("onward" if b == math.inf else f"to {b - 1:,}") for a, b in spans)
        yield f"The {keys} only rows {' and '.join(ends)}, counted from 0."
    # A lazy listing costs a request for each folder, so it is not counted.
    if spec.max_shards and not (isinstance(files, list) and len(files) < spec.max_shards):
        yield f"max_shards allows only the first {spec.max_shards:,} file(s)."


def _spans(spec: SourceSpec) -> list[tuple[int, float]]:
    """The rows that are asked for, with those that touch joined.

    >>> _spans(SourceSpec(path="a", rows=(0, 5), validation_rows=(5, 8)))
    [(0, 8)]
    """
    spans = list[tuple[int, float]]()
    for start, stop in sorted(window[:2] for window in spec.windows):
        spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
    return spans


class SampledStory(NamedTuple):
    place: str
    original: str | None
    text: str
    is_retold: bool


@dataclass(frozen=True)
class KeptSample:
    hidden: Hidden
    stories: list[SampledStory]  # a few of those counted, cut to a bounded length


def sample_kept(files: list[Path]) -> KeptSample:
    counted, lemmas = 0, Counter[str]()
    for _, table in sample_stories(files, STORIES_COUNTED, ["unk_lemmas"]):
        counted += len(table)
        lemmas.update(pc.list_flatten(table["unk_lemmas"]).to_pylist())
    stories = [
        SampledStory(
            f"Story {row['id']} in {path.name}",
            row["original"] and row["original"][:_CHARACTERS_READ],
            row["text"][:_CHARACTERS_READ],
            row["retold"],
        )
        for path, table in sample_stories(
            files, _STORIES, ["id", "original", "text", "retold"], _RUNS
        )
        for row in table.to_pylist()
    ]
    return KeptSample(Hidden(_commonest(lemmas), counted), stories)


def count_edits(files: list[Path], rewriter: Rewriter) -> Edited:
    """Edits are not stored, so some stories are rewritten again. One counts only if that gives its
    stored text, which a retold story, or a passage without the rest of its own, may not."""
    counted, deleted, replaced = 0, Counter[str](), Counter[str]()
    for _, table in sample_stories(files, _STORIES_REWRITTEN, ["original", "text"]):
        table = table.filter(pc.less_equal(pc.binary_length(table["original"]), _CHARACTERS_READ))
        if not len(table):
            continue
        again = rewriter.rewrite(as_texts(table["original"].to_pylist()), keep_dropped=True)
        is_same = np.asarray(pc.equal(again.stories["text"], table["text"].combine_chunks()))
        counted += int(is_same.sum())
        edits, texts = again.edits, [text.encode() for text in again.prepared.to_pylist()]
        is_listed = np.isin(edits.outcomes, (Outcome.DELETED, Outcome.SUBSTITUTED))
        for at in np.flatnonzero(is_listed & is_same[edits.rows]):
            change = edits.change(edits.change_ids[at])
            old = texts[edits.rows[at]][edits.starts[at] : edits.ends[at]].decode()
            if change.outcome is Outcome.DELETED:
                words = _WORD.findall(old.lower())  # an "and" beside the word may go with it
                deleted.update(word for word in words if word not in rewriter.rules.lexicon.forms)
            else:
                edit = f"{old} → {change.text}"
                replaced[edit if change.rule == NAME_RULE else edit.lower()] += 1
    return Edited(_commonest(deleted), _commonest(replaced), counted)


def _commonest(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:_LEMMAS_SHOWN]


def choose_examples(stories: list[SampledStory], rewriter: Rewriter) -> list[Example]:
    """Each one shows the most rules that those before it do not."""

    def rules_in(example: Example) -> set[str]:
        return {each.rule for each in example.stretches if each.rule}

    by_rules = [story for story in stories if not story.is_retold]
    left = [_explain(story, rewriter) for story in some_of(by_rules, _CANDIDATES)]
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
        same = before[done : edit.start]
        stretches += [Stretch(same, same)]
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
    split = facts["measured_on"]
    # In a mix, a given tokenizer comes before any story. A study's was measured on no arm's text.
    if not split or tokenizer.place:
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
