"""The targets for damage and for the share of stories kept, on real text."""

import pyarrow.parquet as pq
import pytest

from benchmarks.damage import find_damage
from topk_assets.engine.texts import as_texts, repair, strip
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.rewriter import RULE_SETS, VERDICTS, Rewriter
from topk_assets_tests.vocabulary.lexicons import census_of

JUDGED = 700  # evenly spaced; benchmarks/damage.py judges every story


@pytest.fixture(scope="module")
def stories(shared):
    table = pq.read_table(shared / "data" / "tinystories-gpt4" / "train.parquet")
    return strip(repair(as_texts(table["text"].to_pylist())))


def rewrite_all(texts, **settings):
    spec = VocabularySpec(**settings)
    census = census_of(texts.to_pylist(), spec.rules)
    return Rewriter(RULE_SETS[spec.rules].choose_lexicon(census, spec, "test"), spec).rewrite(texts)


def damaged_share(kept, judged):
    rows = kept.to_pylist()[:: len(kept) // judged]
    return sum(bool(find_damage(row["original"], row["text"])) for row in rows) / len(rows)


@pytest.mark.slow
@pytest.mark.parametrize("k", [300, 1000])
def test_careful_keeps_as_many_stories_and_does_not_damage_them(stories, k):
    careful, original = (
        rewrite_all(stories, k=k, rules=r).stories for r in ("careful", "original")
    )
    assert len(careful) >= 0.9 * len(original)
    assert damaged_share(careful, JUDGED) <= 0.005
    assert damaged_share(original, 100) > 0.03  # so the detectors do see damage
    assert sum(careful["n_dropped"].to_pylist()) > 0.15 * len(careful)  # it still deletes


def test_wikitext_goes_through_without_a_cap(shared):
    lines = (shared / "data" / "wikitext2-raw-valid.txt").read_text("utf-8").splitlines()
    result = rewrite_all(strip(repair(as_texts(lines[:1500]))), max_unk=None)
    assert {VERDICTS[code] for code in result.verdicts} <= {"kept", "empty", "no_words", "symbol"}
    assert max(result.stories["n_unk"].to_pylist()) > 50
