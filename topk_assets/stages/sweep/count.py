"""`sweep`: what a build would keep for every pair of k and max_unk.

One census gives every lexicon. Each row is read, cleaned and split once, and rewritten once for
each k. Workers send back a few numbers a row, and this process adds them up for each pair.
"""

import json
import logging
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from topk_assets.recipe import VocabularySpec
from topk_assets.sources.selection import Selection, sample_rows
from topk_assets.stages.build import Build
from topk_assets.stages.lexicon import choose, count_sample
from topk_assets.stages.rewriting import DUPLICATE, Rewriting
from topk_assets.stages.summary import dropped_by_reason
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.columns import Array
from topk_assets.text.repair import count_words
from topk_assets.text.seen import Seen
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import VERDICTS, Rewriter
from topk_assets.vocabulary.sweep import TRIAL, try_stories, verdicts_at
from topk_assets.workers import reused

log = logging.getLogger(__name__)

Row = dict[str, Any]  # of sweep.json


@dataclass(frozen=True)
class _Tried:
    """One entry for each row of a task."""

    words: Array  # 0 if it was dropped in reading or cleaning
    held_out: Array
    trials: Array  # a line of them for each k


class _Pair:
    """The running totals of one k and one max_unk."""

    def __init__(self, build: Build, reading: Rewriting, max_unk: int) -> None:
        self._reading, self._max_unk = reading, max_unk
        self._seen = Seen(build.store.scratch()) if reading.deduplicate else None
        self.counts = reading.tally()

    def add(self, tried: _Tried, trials: Array) -> None:
        verdicts = verdicts_at(trials, self._max_unk)
        if self._seen is not None:
            rows = np.flatnonzero(verdicts == 0)
            copies = self._seen.find_copies(hashes := trials["hash"][rows])
            verdicts[rows[copies]] = self._reading.verdicts.index(DUPLICATE)
            self._seen.add(hashes)
        kept = verdicts == 0
        self.counts.update(self._reading.tally(verdicts, tried.held_out))
        self.counts.update(
            words=int(tried.words[kept].sum()),
            unks=int(trials["unks"][kept].sum()),
            source_words=int(tried.words.sum()),
            source_texts=int(np.count_nonzero(tried.words)),
        )


def build_sweep(build: Build) -> Manifest:
    return build.ensure("sweep", partial(_compute, build))


def read_sweep(build: Build) -> list[Row]:
    build.require("sweep")
    return list(json.loads(build.store.path("sweep", "sweep.json").read_text()))


def _compute(build: Build) -> Draft:
    recipe, grid = build.recipe, build.recipe.sweep
    assert recipe.vocabulary
    widest = {"max_unk": max(grid.max_unk), "max_unk_share": None}
    spec, census = recipe.vocabulary.model_copy(update=widest), count_sample(build)
    lexicons = {k: choose(build, census, spec.model_copy(update={"k": k})) for k in grid.k}
    reading = Rewriting.of(build, recipe.source[0], rewrite=False)
    pairs = {(k, cap): _Pair(build, reading, cap) for k, cap in product(grid.k, grid.max_unk)}

    tasks = sample_rows([*build.plan.shards.values()], grid.sample)
    source_stories = build.require("source").facts["rows"]
    is_sample = sum(map(len, tasks)) < source_stories
    if is_sample and reading.deduplicate:
        log.warning("A sample holds few of a source's duplicates, so its estimate can be high.")
    as_json = tuple(lexicon.to_json() for lexicon in lexicons.values())
    for done, tried in enumerate(build.workers.map(partial(_try, reading, spec, as_json), tasks)):
        for (k, _), pair in pairs.items():
            pair.add(tried, tried.trials[grid.k.index(k)])
        log.info("sweep %d/%d", done + 1, len(tasks))

    rows = [
        {"k": k, "max_unk": cap} | _describe(pair.counts, lexicons[k], source_stories)
        for (k, cap), pair in pairs.items()
    ]
    folder = build.store.scratch()
    (folder / "sweep.json").write_text(json.dumps(rows, indent=1))
    return seal(folder, {"pairs": len(rows), "read": rows[0]["read"], "sampled": is_sample})


def _try(
    reading: Rewriting, spec: VocabularySpec, lexicons: tuple[str, ...], task: Selection
) -> _Tried:
    words, held_out = np.zeros(len(task), np.int32), np.zeros(len(task), np.bool_)
    trials, done = np.zeros((len(lexicons), len(task)), TRIAL), 0
    for rows in task.read(reading.batch_size):
        documents = reading.reader.documents(rows, task.rows.held_out)
        batch, fit = slice(done, done := done + len(rows)), documents.dropped < 0
        words[batch][fit], held_out[batch] = count_words(documents.texts), documents.held_out
        trials["verdict"][:, batch] = documents.dropped + len(VERDICTS)
        for line, rewriter in zip(trials, _rewriters(lexicons, spec), strict=True):
            line[batch][fit] = try_stories(rewriter, documents.texts, hashed=reading.deduplicate)
    return _Tried(words, held_out, trials)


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
