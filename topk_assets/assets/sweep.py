"""`sweep`: what a build would keep for every k or word list, max_unk, substitute and keep.

One census gives every lexicon. Each row is read, cleaned and split once, and rewritten once for
all the caps. Workers send back a few numbers a row, and this process adds them up for each setting.
"""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topk_assets.assets.leaks import LeakGuards
from topk_assets.assets.lexicon import LexiconStep, choose
from topk_assets.assets.recipe_inputs import GivenFiles
from topk_assets.assets.samples import SourceRows
from topk_assets.assets.source import OnlySource
from topk_assets.assets.stories import StoryFiles
from topk_assets.engine.graph import Build, Markdown, Metadata, Role, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.engine.markdown import aligned
from topk_assets.engine.progress import track
from topk_assets.engine.texts import Array, count_words
from topk_assets.engine.workers import reused
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.sources.rows import RowRange
from topk_assets.sources.sampling import Sampler
from topk_assets.stories.documents import dropped_by_reason, tally, zero_counts
from topk_assets.stories.judge import Candidates, Judge
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import KEPT, Rewriter, count_placeholders, try_caps
from topk_assets.vocabulary.substitutes.table import Tables, tables_for

log = logging.getLogger(__name__)

Row = dict[str, Any]  # of sweep.json

_FILE = "sweep.json"
_FIGURES = ("words", "unks", "placeholders", "rows")


class Sweep(Step):
    name = "sweep"
    version = 4
    description = "What each k and max_unk would keep, without building them."
    group = "insight"
    kinds = ("python", "json")
    role = Role.ON_REQUEST

    def __init__(self, recipe: Recipe, source: Step, guards: LeakGuards) -> None:
        assert recipe.vocabulary and isinstance(source, OnlySource)
        self.recipe, self.source, self.guards = recipe, source, guards
        self.sources = [source, *guards.avoided]
        self.sample, grid = SourceRows(recipe, source), recipe.sweep
        widest = {"k": max(grid.k), "max_unk": max(grid.max_unk), "max_unk_share": None}
        self.spec = recipe.vocabulary.model_copy(update=widest)
        self.lists = [
            (each, GivenFiles(recipe.model_copy(update={"vocabulary": each})))
            for each in recipe.given_words
        ]
        # A given lexicon takes the place of the usual values of k.
        self.ks = () if recipe.vocabulary.lexicon and "k" not in grid.model_fields_set else grid.k
        rules = LexiconStep.version, StoryFiles.version, metadata.version("lemminflect")
        self.settings = (
            self.spec.model_dump(exclude={"lexicon"}),
            grid.model_dump() | {"k": self.ks},
            [(Path(each.lexicon or "").name, each.most_names) for each, _ in self.lists],
            self.sample.settings,
            rules,
            recipe.limit,
            *Judge.of(recipe, source.spec).guard_reasons,
        )

    def content(self, build: Build) -> object:
        shards = self.source.shards(build).values()
        tables = fingerprint(list(map(tables_for, self._specs())))
        guard = self.guards.content(build, self.source)
        rows, words = [each.fingerprint for each in shards], [g.words_digest for _, g in self.lists]
        return self.sample.content(build), rows, tables, *words, *guard

    def make(self, build: Build) -> Draft:
        recipe, grid = self.recipe, self.recipe.sweep
        lexicons, judge = self._lexicons(build), Judge.of(recipe, self.source.spec)
        judge = self.guards.guarded(build, self.source.drawing(build, judge), self.source)
        variants = tuple(
            _Variant(words, lexicon.to_json(), each, tables_for(each))
            for each in self._specs()
            for words, lexicon in lexicons.items()
        )
        settings = list(product(variants, grid.max_unk))
        totals = [_Totals(build, replace(judge, vocabulary=each.spec)) for each, _ in settings]

        sampler = Sampler(list(self.source.shards(build).values()))
        tasks = sampler.draw(grid.sample) if grid.sample else sampler.ranges
        source_stories = build.facts(self.source)["rows"]
        sizes = [rows.count for rows in tasks]
        is_sample = sum(sizes) < source_stories
        if is_sample and judge.drops_copies:
            log.warning("A sample holds few of a source's duplicates, so its estimate can be high.")
        results = build.workers.map(partial(_try, judge, variants, grid.max_unk), tasks)
        for batches, of_source in track(results, "sweeping", sizes, "rows"):
            for number, each in enumerate(totals):
                each.counts.update(of_source)
                for tried in batches:
                    each.add(tried[number])

        rows = [
            variant.words._asdict()
            | {"max_unk": cap, "keep": variant.spec.keep}
            | {"substitute": "+".join(variant.spec.rewrite_settings["substitute"]) or "none"}
            | _describe(each.counts, lexicons[variant.words], source_stories)
            for (variant, cap), each in zip(settings, totals, strict=True)
        ]
        folder = build.store.scratch()
        (folder / _FILE).write_text(json.dumps(rows, indent=1))
        return seal(folder, {"pairs": len(rows), "read": rows[0]["read"], "sampled": is_sample})

    def _lexicons(self, build: Build) -> dict[_Words, Lexicon]:
        census, lexicons = self.sample.census(build, self.spec), {}
        chosen = choose(build.workers, self.recipe, census, list(map(self.spec.of_top, self.ks)))
        for k, (lexicon, _) in zip(self.ks, chosen, strict=True):
            lexicons[_Words(k, None)] = lexicon
        for spec, given in self.lists:
            if given.lexicon:  # its coverage was counted on another corpus
                lexicon = given.lexicon.model_copy(update={"stats": {}})
            else:
                [(lexicon, _)] = choose(build.workers, self.recipe, census, [spec], given.words)
            if given.word_list:
                log.info("The word list: %s.", "; ".join(given.word_list.account()))
            lexicons[_Words(len(lexicon.lemmas), Path(spec.lexicon or "").name)] = lexicon
        return lexicons

    def _specs(self) -> Iterator[VocabularySpec]:
        """One for each `substitute` and `keep` of the grid. The user's own tables are in all."""
        spec, grid = self.spec, self.recipe.sweep
        tables = [(name, *spec.own_tables) for name in grid.substitute] or [spec.substitute]
        for substitute, keep in product(tables, grid.keep or [spec.keep]):
            least = spec.min_words if keep != "stories" else None
            changes = {"substitute": substitute, "keep": keep, "min_words": least}
            yield VocabularySpec.from_settings(spec.model_dump() | changes, origin="The sweep")

    def rows(self, build: Build) -> list[Row]:
        return list(json.loads(build.path(self, _FILE).read_text()))

    def summary(self, build: Build) -> list[str]:
        return [*as_lines(self.rows(build)), f"The sweep is in {build.store.root / _FILE}"]

    def metadata(self, build: Build) -> Metadata:
        return {"table": Markdown(as_markdown(self.rows(build)))}


class _Words(NamedTuple):
    k: int
    lexicon: str | None  # the name of its file, if it is given


class _Variant(NamedTuple):
    words: _Words
    lexicon: str  # as JSON
    spec: VocabularySpec
    tables: Tables


@dataclass(frozen=True)
class _Tried:
    """What one setting makes of a batch."""

    candidates: Candidates
    figures: Array  # a line for each of `_FIGURES`, with a number for each row that is kept


class _Totals:
    """The running totals of one setting."""

    def __init__(self, build: Build, judge: Judge) -> None:
        self._order = judge.in_order(build.store.scratch)
        self.counts = zero_counts(judge.reasons)

    def add(self, tried: _Tried) -> None:
        before = tried.candidates
        reasons = self._order.choose(before).reasons
        self.counts.update(tally((), reasons, before.held_out, before.parts))
        sums = tried.figures[:, reasons[before.reasons == KEPT] == KEPT].sum(axis=1)
        self.counts.update(dict(zip(_FIGURES, sums.tolist(), strict=True)))


def _try(
    judge: Judge, variants: tuple[_Variant, ...], caps: tuple[int, ...], task: RowRange
) -> tuple[list[list[_Tried]], Counter[str]]:
    """For each batch, every variant at every cap. Also the words of the source."""
    batches, source = [], Counter[str]()
    for rows in task.read(judge.batch_size):
        cleaned, tried = judge.clean(rows, task.held_out), []
        words, compared = count_words(cleaned.texts), judge.compare(cleaned)
        source.update(source_words=int(words.sum()), source_texts=int(np.count_nonzero(words)))
        for rewriter in _rewriters(variants):
            for trial in try_caps(rewriter, cleaned.texts, caps):
                documents = compared.applied_to(cleaned.rewritten(*trial))
                columns = documents.kept
                figures = [columns["n_words"], columns["n_unk"], count_placeholders(columns)]
                candidates = Candidates.of(documents, hashed=judge.deduplicate)
                tried.append(_Tried(candidates, np.array([*figures, np.ones(len(columns), int)])))
        batches.append(tried)
    return batches, source


@reused
def _rewriters(variants: tuple[_Variant, ...]) -> list[Rewriter]:
    return [
        Rewriter(Lexicon.model_validate_json(each.lexicon), each.spec, each.tables)
        for each in variants
    ]


def _describe(counts: Counter[str], lexicon: Lexicon, source_stories: int) -> Row:
    read, kept = counts["read"], counts["kept"]
    is_sample = read < source_stories
    return {
        **{name: counts[name] for name in ("kept", "kept_train", "kept_validation", "words")},
        "unk_share": _ratio(counts["unks"], counts["words"]),
        "placeholders": counts["placeholders"],
        "words_share": _ratio(counts["words"], counts["source_words"]),
        "rows": counts["rows"],
        "coverage": lexicon.stats.get("token_coverage"),
        "mean_words": _ratio(counts["words"], counts["rows"]),
        "source_mean_words": _ratio(counts["source_words"], counts["source_texts"]),
        "dropped": dropped_by_reason(counts),
        "read": read,
        "source_stories": source_stories,
        "sampled": is_sample,
        "estimated_kept": round(kept * source_stories / read) if is_sample else None,
    }


def _ratio(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None


def as_lines(rows: Sequence[Row]) -> list[str]:
    return [_caption(rows[0]), *aligned(_cells(rows))]


def as_markdown(rows: Sequence[Row]) -> str:
    head, *body = _cells(rows)
    head = [title.replace("<UNK>", "`<UNK>`") for title in head]
    lines = (f"| {' | '.join(line)} |" for line in (head, ["--:"] * len(head), *body))
    return "\n".join([_caption(rows[0]), "", *lines])


def _caption(row: Row) -> str:
    read = f"all {row['read']:,} stories"
    if row["sampled"]:
        read = f"a random sample of {row['read']:,} of {row['source_stories']:,} stories"
    mean = row["source_mean_words"]
    return f"Counted on {read}" + (f", with a mean length of {mean:,.0f} words." if mean else ".")


def _cells(rows: Sequence[Row]) -> list[list[str]]:
    usual = {"lexicon": None, "substitute": "none", "keep": "stories"}
    varied = [key for key in usual if any(row.get(key) != usual[key] for row in rows)]
    shown = [{key: row[key] or "top k" for key in varied} | _show(row) for row in rows]
    return [list(shown[0]), *(list(each.values()) for each in shown)]


def _show(row: Row) -> dict[str, str]:
    kept, mean = row["kept"], row["mean_words"]
    return {
        "k": str(row["k"]),
        "max_unk": str(row["max_unk"]),
        "kept": f"{kept:,}",
        "share": f"{kept / row['read']:.1%}",
        **({"estimate for all": f"{row['estimated_kept']:,}"} if row["sampled"] else {}),
        "words": f"{row['words']:,}",
        "of all": f"{row['words_share'] or 0:.1%}",
        "placeholders": f"{row['placeholders']:,}",
        "<UNK>": f"{row['unk_share']:.2%}" if kept else "-",
        "coverage": "-" if row["coverage"] is None else f"{row['coverage']:.1%}",
        "length": f"{mean:,.0f}" if kept else "-",
        "vs source": f"{mean / row['source_mean_words']:.2f}x" if kept else "-",
    }
