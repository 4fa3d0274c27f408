"""`draw`: which stories each arm keeps, so that the arms match.

The arms are judged from the smallest k up. Under `match: tokens`, the smallest sets the budget, and
each larger one looks only at as many randomly drawn rows as it needs. Under `match: stories`, each
larger one looks only at the stories that those before it kept. Held-out stories are kept only if
every arm keeps them, and none has them in training. Stories wait on disk, and memory holds two
numbers for each that is kept.
"""

from __future__ import annotations

import json
import math
import pickle
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from topk_assets.assets.block_folder import how_to_hold_out_more
from topk_assets.assets.leaks import leaks_in, lost_stories
from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.retellings import Retellings
from topk_assets.assets.source import OnlySource
from topk_assets.assets.stories import StoryFiles
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.engine.progress import track_files
from topk_assets.engine.texts import Array
from topk_assets.recipe import Recipe
from topk_assets.stories.documents import (
    NOT_DRAWN,
    NOT_IN_EVERY_ARM,
    Draw,
    lots_of,
    stories_of,
    tally,
    why_nothing_is_kept,
)
from topk_assets.stories.judge import Choice, Judge
from topk_assets.stories.parking import Parked, ShardTask, choose_in_order, make_shard, park_all
from topk_assets.vocabulary.rewriter import KEPT

_FILE, _LOST = "draw.json", "leaked.json"
_PILOT_ROWS = 2000  # judged in full, to guess the share of all rows that an arm needs
_MARGIN = 1.2
_FEW_HELD_OUT = 100  # stories


class DrawStep(Step):
    name = "draw"
    description = "Which stories each arm keeps, so that all have the same tokens or stories."
    group = "corpus"
    version = StoryFiles.version

    def __init__(
        self,
        recipe: Recipe,
        source: OnlySource,
        tokenizer: TokenizerStep,
        lexicons: Mapping[str, LexiconStep | None],
        retellings: Mapping[str, Retellings],
    ) -> None:
        assert recipe.study and recipe.vocabulary
        self.recipe, self.study, self.source = recipe, recipe.study, source
        self.tokenizer, self.lexicons = tokenizer, lexicons
        self.guards = tokenizer.given.guards
        self.retellings = retellings
        self.sources = [source, *self.guards.avoided, *retellings.values()]
        self.inputs = [*filter(None, lexicons.values()), tokenizer]
        self.cleaning = replace(Judge.of(recipe, source.spec), holds_back=True)
        sizes = recipe.total_tokens, recipe.shard_size, recipe.limit
        rewrite = recipe.vocabulary.rewrite_settings
        cleaning = self.cleaning.settings, self.cleaning.guard_reasons, recipe.allows_leaks
        self.settings = self.study.match, list(lexicons), cleaning, rewrite, sizes
        self._drafts: dict[str, dict[str, Draft]] = {}
        self._digests: dict[str, dict[str, str]] = {}

    def stamp(self) -> object:
        return self.tokenizer.given.tables_digest

    def content(self, build: Build) -> object:
        shards = [rows.fingerprint for rows in self.source.shards(build).values()]
        rows = shards, self.source.val_frac(build)
        guards = self.guards.content(build, self.source)
        retold = [each.kept(build).digest for each in self.retellings.values()]
        return self.source.version, rows, self.stamp(), guards, *retold

    def make(self, build: Build) -> Draft:
        budget, folder = self._draw(build), build.store.scratch()
        digests = {
            arm: {
                key: fingerprint(each.facts, [file.sha256 for file in each.files.values()])
                for key, each in drafts.items()
            }
            for arm, drafts in self._drafts.items()
        }
        (folder / _FILE).write_text(json.dumps(digests, indent=1))
        lost = self._find_lost(build)
        (folder / _LOST).write_text(json.dumps(lost))
        first = next(iter(self._drafts.values())).values()
        held_out = sum(draft.facts["kept_validation"] for draft in first) - len(lost)
        return seal(folder, {"train_tokens": budget, "validation_stories": held_out})

    def warnings(self, build: Build) -> Iterator[str]:
        facts, recipe = build.facts(self), self.recipe
        held_out = facts["validation_stories"]
        if held_out < _FEW_HELD_OUT:
            yield (
                f"The arms share only {held_out:,} validation stories, too few to compare models "
                "on, since each must be kept in every arm. "
                f"{how_to_hold_out_more(build, self.source)}, or keep more "
                "with a larger smallest k or with `substitute`."
            )
        if facts["train_tokens"] < (recipe.total_tokens or 0):
            yield (
                f"The study has {facts['train_tokens']:,} of its {recipe.total_tokens:,} tokens, "
                "which is all that its smallest arm can give."
            )

    def judge(self, build: Build, arm: str) -> Judge:
        judge = replace(self.source.drawing(build, self.cleaning), draw=Draw())
        if arm in self.retellings:
            judge = replace(judge, retellings=self.retellings[arm].kept(build))
        if lexicon := self.lexicons[arm]:
            return lexicon.rewriting(build, judge, self.tokenizer.placeholders(build))
        return judge

    def digest(self, build: Build, arm: str, key: str) -> str:
        """Of one shard. Another arm changes it only by changing which stories it has."""
        if not self._digests:
            self._digests = json.loads(build.path(self, _FILE).read_bytes())
        return self._digests[arm][key]

    def lost(self, build: Build) -> list[int]:
        """The ids of the validation stories that have leaked in any arm."""
        return list(json.loads(build.path(self, _LOST).read_bytes()))

    def _find_lost(self, build: Build) -> list[int]:
        lost = set[int]()
        for drafts in self._drafts.values() if self.cleaning.draws_validation else ():
            files = (draft.folder / name for draft in drafts.values() for name in draft.files)
            for path, leaks in leaks_in(build, files, self.recipe).items():
                lost.update(lost_stories(path, leaks))
        return sorted(lost)

    def take(self, build: Build, arm: str, key: str) -> Draft:
        """The shard's files. They are stored only in the arm, so a lost one is drawn again."""
        if key not in self._drafts.get(arm, ()):
            self._draw(build)
        return self._drafts[arm].pop(key)

    def _draw(self, build: Build) -> int:
        """Returns the training tokens that every arm has, or under `match: stories`, the first."""
        budget, pools = self.recipe.total_tokens or math.inf, dict[str, _Pool]()
        by_stories, shards = self.study.match == "stories", self.source.shards(build)
        for arm in self.lexicons:
            if by_stories and pools:
                last = list(pools.values())[-1]
                only = {key: np.append(last.train[key], last.held_out[key]) for key in shards}
                pool = self._survey(build, arm, {key: Draw(only=only[key]) for key in shards})
            else:
                pool = self._enough(build, arm, budget)
                budget = min(budget, pool.total)
            if not pool.total:
                why = why_nothing_is_kept(pool.counts, pool.judge.vocabulary)
                raise TopkError(f"The arm {arm} kept no training story. {why}")
            pools[arm] = pool

        first, last = next(iter(pools.values())), list(pools.values())[-1]
        held_out = first.held_out
        for pool in pools.values():
            held_out = {key: np.intersect1d(held_out[key], pool.held_out[key]) for key in shards}
        train = last.train if by_stories else None
        for arm, pool in pools.items():
            lot = first.last_lot(budget, train) if by_stories else pool.last_lot(budget)
            self._drafts[arm] = self._write(build, arm, pool, lot, held_out, train)
        return int(budget)

    def _enough(self, build: Build, arm: str, budget: float) -> _Pool:
        shards, share = self.source.shards(build), 1.0
        rows = sum(each.count for each in shards.values())
        if budget < math.inf and rows > 2 * _PILOT_ROWS:
            first = shards["00000"]
            pilot = first.range(first.start, first.start + _PILOT_ROWS)
            judge, measure = self.judge(build, arm), self.tokenizer.measure(build)
            [tried] = park_all(
                build.workers, judge, [pilot], build.store.scratch(), measure=measure
            )
            expected = tried.unsigned.sizes.sum() * rows / pilot.count
            share = min(_MARGIN * budget / max(expected, 1) + _PILOT_ROWS / rows, 1)
        while True:
            pool = self._survey(build, arm, dict.fromkeys(shards, Draw(share)))
            if pool.total >= budget or share == 1:
                return pool
            shutil.rmtree(pool.folder)
            share = min(share * _MARGIN * budget / max(pool.total, 1), 1)

    def _survey(self, build: Build, arm: str, draws: Mapping[str, Draw]) -> _Pool:
        judge = self.guards.guarded(build, self.judge(build, arm), self.source)
        shards, pool = self.source.shards(build), _Pool(judge, build.store.scratch())
        order = judge.in_order(build.store.scratch)
        judged = park_all(
            build.workers,
            judge,
            list(shards.values()),
            pool.folder,
            measure=self.tokenizer.measure(build),
            draws=[draws[key] for key in shards],
            doing=f"drawing {arm}",
        )
        for key, (parked, choice) in zip(shards, choose_in_order(order, judged), strict=True):
            candidates = parked.unsigned
            (pool.folder / f"{key}.choice").write_bytes(pickle.dumps((parked, choice)))
            ids, is_kept = _ids_of(parked), choice.reasons == KEPT
            is_train = is_kept & ~candidates.held_out
            pool.train[key], story = np.unique(ids[is_train], return_inverse=True)
            pool.tokens[key] = np.bincount(story, candidates.sizes[is_train]).astype(np.int64)
            pool.held_out[key] = np.unique(ids[is_kept & candidates.held_out])
            pool.counts.update(tally((), choice.reasons, candidates.held_out, candidates.parts))
        return pool

    def _write(
        self,
        build: Build,
        arm: str,
        pool: _Pool,
        last_lot: float,
        held_out: Mapping[str, Array],
        train: Mapping[str, Array] | None,
    ) -> dict[str, Draft]:
        shards, tasks = self.source.shards(build), []
        for key, rows in shards.items():
            parked, choice = pickle.loads((pool.folder / f"{key}.choice").read_bytes())
            ids, reasons, is_held_out = _ids_of(parked), choice.reasons, parked.unsigned.held_out
            is_shared = np.isin(ids, held_out[key]) | ~is_held_out
            if train:
                is_shared &= np.isin(ids, train[key]) | is_held_out
            reasons[(reasons == KEPT) & ~is_shared] = NOT_IN_EVERY_ARM
            reasons[(reasons == KEPT) & ~is_held_out & (lots_of(ids) > last_lot)] = NOT_DRAWN
            chosen = parked.settled(Choice(reasons, 0), pool.judge)
            tasks.append(ShardTask(key, rows, build.store.scratch(), chosen))
        written = build.workers.map(partial(make_shard, pool.judge), tasks)
        drafts = dict(zip(shards, track_files(written, f"writing {arm}", len(tasks)), strict=True))
        shutil.rmtree(pool.folder)
        return drafts


@dataclass
class _Pool:
    """What one arm could keep. The mappings are by shard."""

    judge: Judge
    folder: Path  # with each shard's parked stories, and the choice among them
    train: dict[str, Array] = field(default_factory=dict)  # ids
    tokens: dict[str, Array] = field(default_factory=dict)  # of each of those
    held_out: dict[str, Array] = field(default_factory=dict)  # ids
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return sum(int(each.sum()) for each in self.tokens.values())

    def last_lot(self, budget: float, among: Mapping[str, Array] | None = None) -> float:
        """The stories whose lots are up to this one just reach the budget."""
        lots = lots_of(np.concatenate(list(self.train.values())))
        tokens = np.concatenate(list(self.tokens.values()))
        if among:
            tokens *= np.concatenate([np.isin(ids, among[key]) for key, ids in self.train.items()])
        order = np.argsort(lots)
        reached = int(np.searchsorted(np.cumsum(tokens[order]), budget))
        return float(lots[order[reached]]) if reached < len(lots) else 1.0


def _ids_of(parked: Parked) -> Array:
    return np.asarray(parked.first_id + stories_of(parked.unsigned.parts))
