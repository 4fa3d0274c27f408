"""`lexicon`: the top-k lemmas of the first training stories, or the file that the recipe gives."""

import logging
import operator
from collections.abc import Iterable
from functools import partial, reduce
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.packing.stories import read_texts
from topk_assets.recipe import VocabularySpec
from topk_assets.sources import DocumentReader, RowRange
from topk_assets.stages.build import Build
from topk_assets.stages.mix.sample import weighted_sample
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.columns import Texts
from topk_assets.text.seen import Seen
from topk_assets.vocabulary.careful.choose import choose_lexicon
from topk_assets.vocabulary.census import Census, take_census
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import RULE_SETS

log = logging.getLogger(__name__)

_ROWS_A_TASK = 50_000


def build_lexicon(build: Build) -> Manifest:
    return build.ensure("lexicon", partial(_compute, build))


def _compute(build: Build) -> Draft:
    spec = build.recipe.vocabulary
    assert spec
    lexicon = build.plan.inputs.lexicon or choose(build, count_sample(build), spec)
    folder = build.store.scratch()
    (folder / "lexicon.json").write_text(lexicon.to_json())
    facts = {
        "lemmas": len(lexicon.lemmas),
        "forms": len(lexicon.forms),
        "names": len(lexicon.names),
        "coverage": lexicon.stats.get("token_coverage"),
    }
    log.info("lexicon: %(lemmas)d lemmas, %(forms)d forms, %(names)d names", facts)
    return seal(folder, facts)


def choose(build: Build, census: Census, spec: VocabularySpec) -> Lexicon:
    recipe = build.recipe
    listed = build.plan.inputs.word_list
    census = census.without_rare_words(VocabularySpec().k if listed else spec.k)
    if listed:
        lexicon = choose_lexicon(census, spec, recipe.lexicon_name, listed)
    else:
        lexicon = RULE_SETS[spec.rules].choose_lexicon(census, spec, recipe.lexicon_name)
    if not lexicon.lemmas:
        raise TopkError(
            f"The {lexicon.stats['n_texts']:,} training stories read from {recipe.source_label} "
            "hold no words.\nCheck the source's `column`, `clean` and `val_frac`."
        )
    if not listed and len(lexicon.lemmas) < spec.k:
        log.warning("k is %d, but the sample has only %d lemmas.", spec.k, len(lexicon.lemmas))
    return lexicon


def count_sample(build: Build) -> Census:
    spec = build.recipe.vocabulary
    assert spec
    if not build.recipe.is_mix:
        return _count_first_rows(build, spec)
    files = weighted_sample(build, rewrite=False)["train"]
    return reduce(operator.add, build.workers.map(partial(_count_file, spec), files))


def _count_first_rows(build: Build, spec: VocabularySpec) -> Census:
    """Each round reads as many rows as the sample still lacks, so no row is read in vain."""
    recipe, wanted = build.recipe, spec.lexicon_sample
    available = build.plan.snapshot.training.range(0, build.plan.lexicon_rows)
    reader = DocumentReader.of(recipe, recipe.source[0])
    seen = Seen(build.store.scratch()) if recipe.clean.deduplicate else None
    count = partial(_count_rows, spec, reader, recipe.batch_size, seen)
    run = map if seen else build.workers.map  # only this process knows what it has seen
    rounds: list[Census] = []
    read = 0
    while (lacking := wanted - sum(census.texts for census in rounds)) and read < available.stop:
        rows = available.range(read, read + lacking)
        rounds.append(reduce(operator.add, run(count, rows.divide(_ROWS_A_TASK))))
        read = rows.stop
    if lacking and (read < build.plan.snapshot.training.stop or build.plan.snapshot.has_more):
        log.warning(
            f"The lexicon is counted on {wanted - lacking:,} stories instead of {wanted:,}: the "
            f"others of the first {read:,} rows were dropped or held out."
        )
    return reduce(operator.add, rounds)


def _count_rows(
    spec: VocabularySpec, reader: DocumentReader, batch_size: int, seen: Seen | None, rows: RowRange
) -> Census:
    batches = (documents.training_texts for documents in reader.read(rows, batch_size))
    return _count(spec, map(seen.keep_new, batches) if seen else batches)


def _count_file(spec: VocabularySpec, path: Path) -> Census:
    return _count(spec, read_texts(path))


def _count(spec: VocabularySpec, batches: Iterable[Texts]) -> Census:
    rules = RULE_SETS[spec.rules]
    return take_census(batches, rules.character_classes(), rules.contexts)
