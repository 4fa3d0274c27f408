"""`stories` of a mix, and `stories_<source>`: one source's share, up to its quota of tokens."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from topk_assets.assets.leaks import LeakGuards, save_note
from topk_assets.assets.recipe_inputs import AllSources
from topk_assets.assets.source import MixedSource, describe_choices
from topk_assets.assets.stories import INSIDE_VOCABULARY, Stories, StoryFiles, columns_of, rows_in
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.graph import Build, Markdown, Metadata
from topk_assets.engine.manifest import Draft, seal
from topk_assets.publish.cards import mix_table
from topk_assets.recipe import Recipe
from topk_assets.sources.source import table_name, with_current_names
from topk_assets.stories.documents import describe_drops, dropped_by_reason, stories_of
from topk_assets.stories.judge import Candidates, Choice, InOrder, Judge
from topk_assets.stories.leaks import Guard
from topk_assets.stories.parking import remember_files
from topk_assets.stories.quota import Taking
from topk_assets.vocabulary.rewriter import KEPT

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


class MixedStories(Stories):
    description = "The mix as a whole, with each source's wanted and actual share."
    kinds = ("python", "json")

    def __init__(
        self,
        recipe: Recipe,
        all_sources: AllSources,
        sources: Sequence[MixedSource],
        tokenizer: TokenizerStep,
    ) -> None:
        self.recipe, self.all_sources, self.lexicon = recipe, all_sources, tokenizer.lexicon
        self.shares: list[Share] = []
        held_out = _HeldOut(recipe, all_sources.given.guards, sources, self.shares)
        for source in sources:
            self.shares.append(Share(recipe, source, tokenizer, list(self.shares), held_out))
        self.inputs = self.shares

    def story_steps(self, build: Build) -> list[Share]:
        return self.shares

    def by_source(self, build: Build) -> dict[str, Any]:
        total, described = sum(build.facts(share)["tokens"] for share in self.shares), {}
        for share in self.shares:
            facts, credit = self.counts_of(build, share), share.source.credit(build)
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


class Share(StoryFiles):
    version = StoryFiles.version + 2  # it also chooses its rows, and writes their table
    source: MixedSource

    def __init__(
        self,
        recipe: Recipe,
        source: MixedSource,
        tokenizer: TokenizerStep,
        earlier: Sequence[Share],
        held_out: _HeldOut,
    ) -> None:
        self.recipe, self.source, self.tokenizer = recipe, source, tokenizer
        self.name, lexicon = f"stories_{source.spec.label}", tokenizer.lexicon
        self.cleaning = replace(Judge.of(recipe, source.spec), holds_back=True)
        self.held_out = held_out
        self.earlier = earlier if self.cleaning.drops_copies else []
        self.sources = list(dict.fromkeys([source, *held_out.sources]))
        self.inputs = [*([lexicon] if lexicon else []), tokenizer, *self.earlier[-1:]]
        self.settings = (
            self.cleaning.settings,
            lexicon and lexicon.spec.rewrite_settings,
            recipe.shard_size,
            (source.quota, recipe.total_tokens),
            source.wanted_share,
            self.cleaning.draws_validation,
            *held_out.settings,
        )
        self.columns = columns_of(recipe)
        self.checks = [INSIDE_VOCABULARY] if lexicon else []
        self.description = "One source's stories, up to its quota."

    def content(self, build: Build) -> object:
        tables = self.tokenizer.given.tables_digest
        rows = self.source.rows_read(), self.source.val_frac(build)
        return rows, tables, *self.held_out.content(build)

    def judge(self, build: Build) -> Judge:
        judge = self.source.drawing(build, self.cleaning)
        if lexicon := self.tokenizer.lexicon:
            return lexicon.rewriting(build, judge, self.tokenizer.placeholders(build))
        return judge

    def take(
        self, build: Build, judge: Judge, order: InOrder, *, only_named: bool = False
    ) -> Taking:
        source, quota, measure = self.source, self.source.quota, self.tokenizer.measure(build)
        limits = quota or math.inf, source.spec.per_shard_cap_tokens or math.inf
        taking = Taking(
            build.workers, build.store.scratch, source.files, judge, measure, order, *limits
        )
        taking.take(only_named=only_named)
        return taking

    def make(self, build: Build) -> Draft:
        source, quota, total = self.source, self.source.quota, self.recipe.total_tokens
        judge = replace(self.judge(build), guard=self.held_out.guard(build))
        order = judge.in_order(build.store.scratch)
        remember_files(order, build.workers, list(build.files(self.earlier)))
        taking = self.take(build, judge, order)
        folder = build.store.scratch()
        taking.write(folder, self.recipe.shard_size)
        order.save_signatures(folder, source.spec.label)
        table = taking.rows_read.table(source.files.listing)
        (folder / table_name(source.spec.label)).write_bytes(table)
        detected = describe_choices(taking.choices)
        for line in detected:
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
        rows = sum(rows_in(build.facts(self)).values())
        return super().metadata(build) | {"dagster/row_count": rows}


class _HeldOut:
    """The validation stories to which a mix's training stories give way.

    By default those are the named ones. For `clean.decontaminate` they are all, and quotas decide
    how many those are. So the whole mix is first taken without a guard, and they are then fixed.
    """

    def __init__(
        self,
        recipe: Recipe,
        guards: LeakGuards,
        sources: Sequence[MixedSource],
        shares: Sequence[Share],
    ) -> None:
        self._guards, self._shares = guards, shares
        self._is_all = recipe.clean.decontaminate is not None
        named = [each for each in sources if each.spec.has_own_validation and guards.is_on]
        self._read = sources if self._is_all else named
        self.sources = [*self._read, *guards.avoided]
        self.settings: list[object] = [
            (Judge.of(recipe, each.spec).settings, each.quota) for each in self._read
        ]
        self.settings += [self._is_all] if guards.is_on else []
        self._guard: Guard | None = None

    def content(self, build: Build) -> list[object]:
        return [*(source.rows_read() for source in self._read), *self._guards.content(build)]

    def guard(self, build: Build) -> Guard | None:
        if self._guards.is_on and not self._guard:
            order = _NotingHeldOut(build.store.scratch, self._shares[0].cleaning, self._is_all)
            for share in (each for each in self._shares if each.source in self._read):
                judge = replace(share.judge(build), signs=True, deduplicate=True)  # for the hashes
                share.take(build, judge, order, only_named=not self._is_all).discard()
            self._guard = replace(self._guards.guard(build, order.notes), is_closed=self._is_all)
        return self._guard


class _NotingHeldOut(InOrder):
    def __init__(self, scratch: Callable[[], Path], judge: Judge, drops_copies: bool) -> None:
        near = judge.near_duplicates if drops_copies else None
        super().__init__(scratch, deduplicate=drops_copies and judge.deduplicate, near=near)
        self.notes: list[Path] = []
        self._folder = scratch()

    def choose(
        self, candidates: Candidates, *, quota: float = math.inf, cap: float = math.inf
    ) -> Choice:
        choice = super().choose(candidates, quota=quota, cap=cap)
        rows = np.flatnonzero(candidates.held_out & (candidates.reasons == KEPT))
        rows = rows[rows < len(choice.reasons)]
        if len(rows):
            signatures = candidates.signatures[np.unique(stories_of(candidates.parts)[rows])]
            self.notes.append(save_note(self._folder, signatures, candidates.hashes[rows]))
        return choice
