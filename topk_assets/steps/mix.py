"""The stories of a mix: `stories_<source>` is one source's share, up to its quota of tokens."""

import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from topk_assets.graph import Build, Markdown, Metadata
from topk_assets.hub.cards import mix_table
from topk_assets.recipe import Recipe
from topk_assets.selection.documents import (
    describe_drops,
    dropped_by_reason,
)
from topk_assets.selection.judge import Judge
from topk_assets.selection.order import InOrder
from topk_assets.selection.parking import remember_files
from topk_assets.selection.quota import Taking
from topk_assets.sources.tracing import table_name, with_current_names
from topk_assets.steps.origin import Origin
from topk_assets.steps.source import MixedSource, describe_choices
from topk_assets.steps.stories import INSIDE_VOCABULARY, Stories, StoryFiles, columns_of, rows_in
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.store import Draft, seal

log = logging.getLogger(__name__)

_OF_EACH_SOURCE = (
    "revision",
    "read",
    "kept",
    "wanted_tokens",
    "tokens",
    "short_by_tokens",
    "wanted_share",
)


class Share(StoryFiles):
    version = StoryFiles.version + 1  # it also writes the table of its source's files
    source: MixedSource

    def __init__(
        self,
        recipe: Recipe,
        source: MixedSource,
        tokenizer: TokenizerStep,
        earlier: Sequence["Share"],
    ) -> None:
        self.recipe, self.source, self.tokenizer = recipe, source, tokenizer
        self.name, lexicon = f"stories_{source.spec.label}", tokenizer.lexicon
        self.earlier = earlier if recipe.clean.deduplicate else []
        self.sources = [source]
        self.inputs = [*([lexicon] if lexicon else []), tokenizer, *self.earlier[-1:]]
        self.cleaning = Judge.of(recipe, source.spec)
        rewrite, wanted = (
            lexicon and lexicon.spec.rewrite_settings,
            (source.quota, recipe.total_tokens),
        )
        self.settings = (
            self.cleaning.settings,
            rewrite,
            recipe.shard_size,
            wanted,
            source.wanted_share,
        )
        self.columns = columns_of(recipe)
        self.checks = [INSIDE_VOCABULARY] if lexicon else []
        self.description = "One source's stories, up to its quota."

    def content(self, build: Build) -> object:
        return self.source.rows_read(), self.tokenizer.given.tables_digest

    def judge(self, build: Build) -> Judge:
        if lexicon := self.tokenizer.lexicon:
            return lexicon.rewriting(build, self.cleaning, self.tokenizer.placeholders(build))
        return self.cleaning

    def make(self, build: Build) -> Draft:
        source, quota, total = self.source, self.source.quota, self.recipe.total_tokens
        order = InOrder(build.store.scratch, deduplicate=self.recipe.clean.deduplicate)
        remember_files(order, build.workers, [*build.files(self.earlier, "data/")])
        measure = self.tokenizer.measure(build)
        limits = quota or math.inf, source.spec.per_shard_cap_tokens or math.inf
        taking = Taking(
            build.workers,
            build.store.scratch,
            source.files,
            self.judge(build),
            measure,
            order,
            *limits,
        )
        for files, window in source.files.splits():
            taking.take(files, window)
        taking.write(folder := build.store.scratch(), self.recipe.shard_size)
        table = taking.rows_read.table(source.files.listing)
        (folder / table_name(source.spec.label)).write_bytes(table)
        for line in (detected := describe_choices(taking.choices)):
            log.info("detected %s", line)
        log.info(f"{self.name}: {taking.taken:,} tokens in {taking.counts['kept']:,} stories")
        facts: dict[str, Any] = {
            "revision": source.revision(build),
            "wanted_tokens": quota,
            "tokens": taking.taken,
            "short_by_tokens": max((quota or 0) - taking.taken, 0),
            "wanted_share": source.wanted_share,
            "actual_share": total and round(taking.taken / total, 6),
            "files_read": len(taking.choices),
            "files_capped": taking.files_capped,
            "detected": "; ".join(detected) or None,
        }
        return seal(folder, facts | taking.counts)

    def labels(self, build: Build, folder: Path) -> dict[str, bytes]:
        name = table_name(self.source.spec.label)
        return {name: with_current_names((folder / name).read_bytes(), self.source.files.listing)}

    def warnings(self, build: Build) -> Iterator[str]:
        facts, label = build.facts(self), self.source.spec.label
        if facts["short_by_tokens"]:
            yield (
                f"{label} ran short: {facts['tokens']:,} of {facts['wanted_tokens']:,} tokens. "
                "No other source makes up for it."
            )
        elif not facts["kept"]:
            drops = describe_drops(facts)
            yield f"{label} gave no story of its {facts['read']:,} (dropped: {drops})."

    def metadata(self, build: Build) -> Metadata:
        return super().metadata(build) | {
            "dagster/row_count": sum(rows_in(build.facts(self)).values())
        }


class MixedStories(Stories):
    description = "The mix as a whole, with each source's wanted and actual share."
    kinds = ("python", "json")

    def __init__(
        self,
        recipe: Recipe,
        origin: Origin,
        sources: Sequence[MixedSource],
        tokenizer: TokenizerStep,
    ) -> None:
        self.recipe, self.origin, self.lexicon = recipe, origin, tokenizer.lexicon
        self.shares: list[Share] = []
        for source in sources:
            self.shares.append(Share(recipe, source, tokenizer, [*self.shares]))
        self.inputs = self.shares

    def story_steps(self, build: Build) -> list[Share]:
        return self.shares

    def by_source(self, build: Build) -> dict[str, Any]:
        total, described = sum(build.facts(share)["tokens"] for share in self.shares), {}
        for share in self.shares:
            facts, credit = build.facts(share), share.source.credit(build)
            described[share.source.spec.label] = {
                "source": credit.path,
                "license": credit.license,
                **{key: facts[key] for key in _OF_EACH_SOURCE},
                "share_of_mix": round(facts["tokens"] / total, 6),
                "dropped": dropped_by_reason(facts),
            }
        return described

    def source_lines(self, build: Build) -> Iterator[str]:
        for label, facts in self.by_source(build).items():
            line = f"  source      {label} @ {facts['revision'][:12]}: {facts['tokens']:,} tokens, "
            line += f"{facts['share_of_mix']:.1%} of the mix"
            if facts["short_by_tokens"]:
                reached = facts["tokens"] / facts["wanted_tokens"]
                line += f"; SHORT: {reached:.0%} of its {facts['wanted_tokens']:,}"
            yield line

    def metadata(self, build: Build) -> Metadata:
        sources = self.by_source(build)
        return super().metadata(build) | {
            "shares": Markdown(mix_table(sources)),
            "sources": sources,
        }
