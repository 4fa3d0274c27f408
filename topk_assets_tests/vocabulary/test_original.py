"""`rules: original` against the script's own functions."""

from itertools import product

import ftfy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.texts import as_texts, repair, strip
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.lexicon import Lexicon, take_census
from topk_assets.vocabulary.original import OriginalRules
from topk_assets.vocabulary.rewriter import RULE_SETS, VERDICTS, Rewriter
from topk_assets_tests.helpers import STORIES
from topk_assets_tests.strategies import texts

FORMS = "a an the dog dogs apple ball was is i it for color mom gray one he ran and day"
LEXICONS = [
    Lexicon(name="t", lemmas=(), forms=frozenset(forms.split()), names=frozenset({"Tom"}))
    for forms in (FORMS, f"{FORMS} very so can will do unk name x honest unicorn used")
]


def rewrite(rewriter, raw):
    return rewriter.rewrite(strip(repair(as_texts(raw))))


@pytest.mark.parametrize("max_unk", [2, 50])
@pytest.mark.parametrize("lexicon", LEXICONS)
def test_generated_stories_are_rewritten_as_the_script_does(script, tmp_path, lexicon, max_unk):
    (tmp_path / "lexicon.json").write_text(lexicon.to_json())
    script._init_worker(str(tmp_path / "lexicon.json"), max_unk, 0)
    script._CACHE.clear()
    rewriter = Rewriter(lexicon, VocabularySpec(rules="original", max_unk=max_unk))

    @settings(max_examples=200)
    @given(st.lists(texts | st.none(), min_size=1, max_size=6))
    def compare(raw):
        rows, seen = script._process_batch(list(enumerate(raw)))
        ours = rewrite(rewriter, raw)
        verdicts = [VERDICTS[code] for code in ours.verdicts]
        assert [n for n, each in enumerate(verdicts) if each == "kept"] == [r["id"] for r in rows]
        assert verdicts.count("invalid") == seen["invalid"]
        stories = ours.stories.drop_columns(["n_substituted", "retold"])
        columns = stories.column_names
        assert stories.to_pylist() == [{name: row[name] for name in columns} for row in rows]

    compare()


@given(st.lists(texts, min_size=2, max_size=12))
def test_generated_corpora_give_the_scripts_lexicon(script, raw):
    fixed = [ftfy.fix_text(text) for text in raw] * 2
    theirs = script.build_top_k(fixed, k=6, n_names=50)
    first, second = (
        take_census([as_texts(half)], OriginalRules.character_classes(), OriginalRules.contexts)
        for half in (fixed[:1], fixed[1:])
    )
    ours = OriginalRules.choose_lexicon(first + second, VocabularySpec(k=6), "top6")
    assert (list(ours.lemmas), ours.forms, ours.names) == (
        theirs.lemmas,
        theirs.forms,
        theirs.names,
    )
    assert (list(ours.top_oov), ours.stats) == (theirs.top_oov, theirs.stats)


def test_every_story_gets_a_verdict():
    rewriter = Rewriter(LEXICONS[0], VocabularySpec(rules="original", max_unk=1))
    raw = ["He ran.", None, " ", "1 2 3", "cat cat", "The café.", "He ran to Zork."]
    result = rewrite(rewriter, raw)
    assert [VERDICTS[code] for code in result.verdicts] == [
        *["kept", "empty", "empty", "no_words", "too_many_unk", "invalid", "kept"]
    ]
    assert result.stories["text"].to_pylist() == ["He ran.", "He ran <UNK_1> <NAME_1>."]


def test_leaving_out_rare_words_changes_no_lexicon(monkeypatch):
    rare = " ".join("zq" + "".join(letters) for letters in product("abcdefgh", repeat=4))
    corpus = as_texts([*STORIES, *STORIES, f"{rare} to Zork, to Zork, to Zork's barbershops"])
    monkeypatch.setattr("topk_assets.vocabulary.lexicon._WORDS_RANKED", 1000)
    for name, rules in RULE_SETS.items():
        whole = take_census([corpus], rules.character_classes(), rules.contexts)
        spec, pruned = VocabularySpec(k=100, rules=name), whole.without_rare_words(100)
        assert pruned.rare_words > 3000
        assert rules.choose_lexicon(pruned, spec, "a") == rules.choose_lexicon(whole, spec, "a")
