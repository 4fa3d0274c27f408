"""`sweep`: what a build would keep for every pair of k and max_unk.

One census gives every lexicon. Each row is read, cleaned and split once, and rewritten once for
each k. Workers send back a few numbers a row, and this process adds them up for each pair.
"""

import json
import logging
from collections import Counter
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from itertools import product

import numpy as np

from topk_assets.graph import Build, Markdown, Metadata, Step
from topk_assets.progress import track
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.selection.documents import dropped_by_reason, tally, zero_counts
from topk_assets.selection.judge import Judge
from topk_assets.selection.order import Candidates, InOrder
from topk_assets.sources.selection import Selection, sample_rows
from topk_assets.steps.lexicon import LexiconStep, choose
from topk_assets.steps.samples import FirstRows
from topk_assets.steps.source import OnlySource
from topk_assets.steps.stories import StoryFiles
from topk_assets.steps.sweep.table import Row, as_lines, as_markdown
from topk_assets.store import Draft, seal
from topk_assets.text.columns import Array
from topk_assets.text.repair import count_words
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import KEPT, VERDICT_NAMES, Rewriter
from topk_assets.vocabulary.sweep import TRIAL, try_stories, verdicts_at
from topk_assets.workers import reused

log = logging.getLogger(__name__)

_FILE = "sweep.json"


class Sweep(Step):
    name = "sweep"
    description = "What each k and max_unk would keep, without building them."
    group = "insight"
    kinds = ("python", "json")
    on_request = True

    def __init__(self, recipe: Recipe, source: Step) -> None:
        assert recipe.vocabulary and isinstance(source, OnlySource)
        self.recipe, self.source, self.sources = recipe, source, [source]
        self.sample, grid = FirstRows(recipe, source), recipe.sweep
        widest = {"k": max(grid.k), "max_unk": max(grid.max_unk), "max_unk_share": None}
        self.spec = recipe.vocabulary.model_copy(update=widest)
        rules = LexiconStep.version, StoryFiles.version, metadata.version("lemminflect")
        self.settings = (
            self.spec.model_dump(),
            grid.model_dump(),
            self.sample.settings,
            rules,
            recipe.limit,
        )

    def content(self, build: Build) -> object:
        shards = self.source.shards(build).values()
        return self.sample.content(build), [rows.fingerprint for rows in shards]

    def make(self, build: Build) -> Draft:
        recipe, grid, spec = self.recipe, self.recipe.sweep, self.spec
        census, judge = self.sample.census(build, spec), Judge.of(recipe, self.source.spec)
        lexicons = {k: choose(recipe, census, spec.model_copy(update={"k": k})) for k in grid.k}
        pairs = {(k, cap): _Pair(build, judge, cap) for k, cap in product(grid.k, grid.max_unk)}

        tasks = sample_rows([*self.source.shards(build).values()], grid.sample)
        source_stories = build.facts(self.source)["rows"]
        is_sample = sum(map(len, tasks)) < source_stories
        if is_sample and judge.deduplicate:
            log.warning("A sample holds few of a source's duplicates, so its estimate can be high.")
        as_json = tuple(lexicon.to_json() for lexicon in lexicons.values())
        results = build.workers.map(partial(_try, judge, spec, as_json), tasks)
        for tried in track(results, "sweeping", map(len, tasks), "rows"):
            for (k, _), pair in pairs.items():
                pair.add(tried, tried.trials[grid.k.index(k)])

        rows = [
            {"k": k, "max_unk": cap} | _describe(pair.counts, lexicons[k], source_stories)
            for (k, cap), pair in pairs.items()
        ]
        folder = build.store.scratch()
        (folder / _FILE).write_text(json.dumps(rows, indent=1))
        return seal(folder, {"pairs": len(rows), "read": rows[0]["read"], "sampled": is_sample})

    def rows(self, build: Build) -> list[Row]:
        return list(json.loads(build.path(self, _FILE).read_text()))

    def summary(self, build: Build) -> list[str]:
        return [*as_lines(self.rows(build)), f"The sweep is in {build.store.root / _FILE}"]

    def metadata(self, build: Build) -> Metadata:
        return {"table": Markdown(as_markdown(self.rows(build)))}


@dataclass(frozen=True)
class _Tried:
    """One entry for each row of a task."""

    reasons: Array  # of reading and cleaning
    words: Array  # 0 if it was dropped there
    held_out: Array
    trials: Array  # a line of them for each k


class _Pair:
    """The running totals of one k and one max_unk."""

    def __init__(self, build: Build, judge: Judge, max_unk: int) -> None:
        self._order = InOrder(build.store.scratch, deduplicate=judge.deduplicate)
        self._max_unk, self.counts = max_unk, zero_counts(judge.reasons)

    def add(self, tried: _Tried, trials: Array) -> None:
        verdicts = VERDICT_NAMES[verdicts_at(trials, self._max_unk)]
        reasons = np.where(tried.reasons == KEPT, verdicts, tried.reasons)
        reasons = self._order.choose(
            Candidates(reasons, tried.held_out, trials["hash"], tried.words)
        ).reasons
        kept = reasons == KEPT
        self.counts.update(tally((), reasons, tried.held_out))
        self.counts.update(
            words=int(tried.words[kept].sum()),
            unks=int(trials["unks"][kept].sum()),
            source_words=int(tried.words.sum()),
            source_texts=int(np.count_nonzero(tried.words)),
        )


def _try(judge: Judge, spec: VocabularySpec, lexicons: tuple[str, ...], task: Selection) -> _Tried:
    count, done = len(task), 0
    reasons, held_out = np.zeros(count, object), np.zeros(count, np.bool_)
    words, trials = np.zeros(count, np.int32), np.zeros((len(lexicons), count), TRIAL)
    for rows in task.read(judge.batch_size):
        documents, batch = judge.clean(rows, task.rows.held_out), slice(done, done + len(rows))
        reasons[batch], held_out[batch], fit = (
            documents.reasons,
            documents.held_out,
            documents.is_kept,
        )
        words[batch][fit] = count_words(documents.texts)
        for line, rewriter in zip(trials, _rewriters(lexicons, spec), strict=True):
            line[batch][fit] = try_stories(rewriter, documents.texts, hashed=judge.deduplicate)
        done += len(rows)
    return _Tried(reasons, words, held_out, trials)


@reused
def _rewriters(lexicons: tuple[str, ...], spec: VocabularySpec) -> list[Rewriter]:
    return [Rewriter(Lexicon.model_validate_json(lexicon), spec) for lexicon in lexicons]


def _describe(counts: Counter[str], lexicon: Lexicon, source_stories: int) -> Row:
    read, kept = counts["read"], counts["kept"]
    is_sample = read < source_stories
    return {
        **{name: counts[name] for name in ("kept", "kept_train", "kept_validation", "words")},
        "unk_share": _ratio(counts["unks"], counts["words"]),
        "coverage": lexicon.stats["token_coverage"],
        "mean_words": _ratio(counts["words"], kept),
        "source_mean_words": _ratio(counts["source_words"], counts["source_texts"]),
        "dropped": dropped_by_reason(counts),
        "read": read,
        "source_stories": source_stories,
        "sampled": is_sample,
        "estimated_kept": round(kept * source_stories / read) if is_sample else None,
    }


def _ratio(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None
