"""`lexicon`: the top-k lemmas of the first training stories, or the file that the recipe gives."""

import logging
import operator
from functools import partial, reduce

from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.sources import RowRange
from topk_assets.stages.build import Build
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.repair import repair, strip
from topk_assets.text.split import in_validation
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
    lexicon = build.plan.given_lexicon or _choose(build, spec)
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


def _choose(build: Build, spec: VocabularySpec) -> Lexicon:
    recipe = build.recipe
    census, listed = _count_sample(build, spec).without_rare_words(spec.k), build.plan.word_list
    if listed:
        lexicon = choose_lexicon(census, spec, recipe.lexicon_name, listed)
    else:
        lexicon = RULE_SETS[spec.rules].choose_lexicon(census, spec, recipe.lexicon_name)
    if not lexicon.lemmas:
        raise TopkError(
            f"The {lexicon.stats['n_texts']:,} training stories read from {recipe.source.path} "
            f"hold no words.\nCheck `source.column` ({recipe.source.column!r}) and `val_frac`."
        )
    if not listed and len(lexicon.lemmas) < spec.k:
        log.warning("k is %d, but the sample has only %d lemmas.", spec.k, len(lexicon.lemmas))
    return lexicon


def _count_sample(build: Build, spec: VocabularySpec) -> Census:
    """Each round reads as many rows as the sample still lacks, so no row is read in vain."""
    snapshot, wanted = build.plan.snapshot, spec.lexicon_sample
    available = min(snapshot.rows, build.plan.lexicon_rows)
    rounds: list[Census] = []
    read = 0
    while (lacking := wanted - sum(census.texts for census in rounds)) and read < available:
        stop = min(read + lacking, available)
        starts = range(read, stop, _ROWS_A_TASK)
        tasks = [snapshot.range(start, min(start + _ROWS_A_TASK, stop)) for start in starts]
        rounds.append(reduce(operator.add, build.workers.map(partial(_count, build.recipe), tasks)))
        read = stop
    if lacking and (read < snapshot.rows or snapshot.has_more):
        raise TopkError(
            f"Only {wanted - lacking:,} of the first {read:,} rows are training stories, and the "
            f"lexicon needs {wanted:,}: many rows are copies of a validation story.\n"
            "Remove the copies, or lower `val_frac`."
        )
    return reduce(operator.add, rounds)


def _count(recipe: Recipe, rows: RowRange) -> Census:
    assert recipe.vocabulary
    rules = RULE_SETS[recipe.vocabulary.rules]
    repaired = map(repair, rows.read(recipe.batch_size))
    training = (texts.filter(~in_validation(strip(texts), recipe.val_frac)) for texts in repaired)
    return take_census(training, rules.character_classes(), rules.contexts)
