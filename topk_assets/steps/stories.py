"""`stories`: the totals over all story files, as `stats.json` and the folder's card.

`shards.py` makes the files of one source, and `mix.py` those of a mix. `validation.py` then
makes the validation files of either.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from topk_assets.errors import TopkError
from topk_assets.graph import Build, Check, Facts, Markdown, Metadata, Step
from topk_assets.hub.cards import stories_card
from topk_assets.recipe import Recipe
from topk_assets.report.examples import marked_examples
from topk_assets.selection.advice import why_nothing_is_kept
from topk_assets.selection.documents import describe_drops, dropped_by_reason
from topk_assets.selection.drops import describe_symbols
from topk_assets.selection.judge import Judge
from topk_assets.steps.lexicon import LexiconStep
from topk_assets.steps.origin import Origin
from topk_assets.steps.source import SourceStep
from topk_assets.steps.validation import Validation, leak_checks
from topk_assets.store import Draft, seal
from topk_assets.text.markdown import code_cell, table
from topk_assets.text.split import SPLITS
from topk_assets.text.story_files import MEANINGS, schema_of

INSIDE_VOCABULARY = Check(
    "inside_vocabulary",
    "The first row group of each stored file, read back, holds nothing outside the lexicon.",
    ("checked", "outside_vocabulary"),
    lambda facts: facts["outside_vocabulary"] == 0,
)
# How the facts that add up begin.
_COUNTS = ("read", "kept", "dropped_", "words_", "passages_", "symbol ", *INSIDE_VOCABULARY.figures)


class StoryFiles(Step):
    """Some of the stories: a shard of the only source, or one source's share of a mix."""

    # Raise it when cleaning, a filter or a rule changes what becomes of any story.
    version = 3
    group = "corpus"
    kinds = ("python", "parquet")
    source: SourceStep

    def judge(self, build: Build) -> Judge:
        raise NotImplementedError

    def metadata(self, build: Build) -> Metadata:
        first = next(iter(build.files([self], "data/train-")))
        return {"before_and_after": Markdown(marked_examples(first))}


class Stories(Step):
    name = "stories"
    group = "corpus"
    recipe: Recipe
    origin: Origin
    lexicon: LexiconStep | None
    _validation: Validation | None = None

    def stamp(self) -> object:
        return self.origin.given.tables_digest

    def story_steps(self, build: Build) -> Sequence[StoryFiles]:
        raise NotImplementedError

    @property
    def leak_checks(self) -> Sequence[Check]:
        return leak_checks(self.recipe)

    def validation(self, build: Build) -> Validation:
        self._validation = self._validation or Validation(self.recipe, self.story_steps(build))
        return self._validation

    def closing_parts(self, build: Build) -> list[Validation]:
        return [self.validation(build)]

    def file_steps(self, build: Build) -> list[Step]:
        """All that have story files in `data`."""
        return [*self.story_steps(build), self.validation(build)]

    def counts_of(self, build: Build, step: StoryFiles) -> Facts:
        """Its facts, once the validation rows that have leaked are gone."""
        facts, change = build.facts(step), build.facts(self.validation(build))["changes"]
        return facts | {k: facts.get(k, 0) + n for k, n in change.get(step.name, {}).items()}

    def story_files(self, build: Build, split: str) -> dict[Path, str]:
        """In reading order, each with its SHA-256."""
        return build.files(self.file_steps(build), f"data/{split}-")

    def files_with_rows(self, build: Build, split: str) -> list[Path]:
        """For work that an empty file adds nothing to. Small shards leave many."""
        return [path for path in self.story_files(build, split) if pq.read_metadata(path).num_rows]

    def by_source(self, build: Build) -> dict[str, Any]:
        """What `stats.json` says of each source of a mix."""
        return {}

    def source_lines(self, build: Build) -> Iterable[str]:
        return [self.origin.summary(build)]

    def _totals(self, build: Build) -> dict[str, int]:
        return add_up(self.counts_of(build, step) for step in self.story_steps(build))

    def make(self, build: Build) -> Draft:
        totals = self._totals(build)
        if not totals["kept_train"]:
            why = why_nothing_is_kept(totals, self.recipe.vocabulary)
            raise TopkError(f"No training story was kept. {why}")
        return seal(build.store.scratch(), totals)

    def labels(self, build: Build, folder: Path) -> dict[str, bytes]:
        totals, spec = self._totals(build), self.recipe.vocabulary
        lexicon = self.lexicon and build.facts(self.lexicon)
        stats: dict[str, Any] = {
            **{
                s: {"source_stories": totals[f"read_{s}"], "kept": totals[f"kept_{s}"]}
                for s in SPLITS
            },
            "k": self.lexicon and self.lexicon.k(build),
            "max_unk": spec and spec.unk_cap,
            "source": self.recipe.source_label,
            "invalid_dropped": totals["dropped_invalid"],
            "lexicon": lexicon and {name: lexicon[name] for name in ("lemmas", "forms", "names")},
            "rules": spec and spec.rules,
            "max_unk_share": spec and spec.max_unk_share,
            "source_revision": self.origin.revision(build),
            "dropped": dropped_by_reason(totals),
        }
        if spec and spec.keep != "stories":
            for split, rows in rows_in(totals).items():
                stats[split]["passages"] = rows
            stats["passages_dropped"] = _dropped_passages(totals)
            stats["passages_leaning"] = totals["passages_leaning"]
        if sources := self.by_source(build):
            stats["sources"] = sources
        only = {
            split: [f"data/{file.name}" for file in files]
            for split in SPLITS
            if (files := self.files_with_rows(build, split)) != [*self.story_files(build, split)]
        }
        card = stories_card(
            self.recipe, self.origin.provenance(build), stats, "path/to/this/folder", only
        )
        return {"stats.json": json.dumps(stats, indent=1).encode(), "README.md": card.encode()}

    def summary(self, build: Build) -> Iterator[str]:
        totals = build.facts(self)
        yield from self.source_lines(build)
        if self.lexicon:
            yield from self.lexicon.summary(build)
        kept = f"kept {totals['kept']:,} of {totals['read']:,}"
        yield f"  stories     {kept}; dropped: {describe_drops(totals)}"
        if symbols := describe_symbols(totals):
            yield f"  symbols     dropped most: {symbols}; --symbols allows them"
        if "passages_train" in totals:
            rows, dropped = sum(rows_in(totals).values()), _dropped_passages(totals)
            yield (
                f"  passages    {rows:,}, of which {totals['passages_leaning'] / rows:.0%} open on "
                "a pronoun or a conjunction"
            ) + "".join(f"; {count:,} more dropped as {why}" for why, count in dropped.items())
        if self.lexicon:
            left, substituted = totals["words_left"], totals.get("words_substituted")
            yield (
                f"  words       {left:,}, of which {totals['words_hidden'] / max(left, 1):.1%} are "
                f"placeholders; {totals['words_deleted']:,} more were deleted"
            ) + (f", and {substituted:,} got a substitute" if substituted else "")

    def metadata(self, build: Build) -> Metadata:
        totals, meanings = build.facts(self), dict[str, str]()
        for step in {step.source: step for step in self.story_steps(build)}.values():
            meanings |= step.judge(build).reasons
        rows = [["kept", totals["kept"], ""]]
        for reason, count in Counter(dropped_by_reason(totals)).most_common():
            rows.append([reason, count, code_cell(meanings[reason])])
        return {
            "total_read": totals["read"],
            "total_kept": totals["kept"],
            "totals": Markdown(table(["All stories", "Count", "Meaning"], rows)),
        }


def columns_of(recipe: Recipe) -> list[tuple[str, str, str]]:
    schema = schema_of(passages=bool(recipe.vocabulary and recipe.vocabulary.keep != "stories"))
    return [(field.name, str(field.type), MEANINGS[field.name]) for field in schema]


def rows_in(counts: Facts) -> dict[str, int]:
    """For each split, the rows of the story files, which are passages if there are any."""
    return {split: counts.get(f"passages_{split}", counts[f"kept_{split}"]) for split in SPLITS}


def _dropped_passages(totals: Facts) -> dict[str, int]:
    """Those of stories that were kept."""
    own = {name.removeprefix("passages_"): totals[name] for name in totals if "passages_" in name}
    return dropped_by_reason(own)


def add_up(every: Iterable[Facts]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for facts in every:
        totals.update({name: n for name, n in facts.items() if name.startswith(_COUNTS)})
    return dict(totals)
