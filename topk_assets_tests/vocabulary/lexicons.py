"""Lexicons for tests: listed outright, or chosen from a few texts."""

from topk_assets.engine.texts import as_texts
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.lexicon import Lexicon, take_census
from topk_assets.vocabulary.rewriter import RULE_SETS


def lexicon_of(forms, names=()):
    forms = forms.split() if isinstance(forms, str) else forms
    return Lexicon(name="test", lemmas=(), forms=frozenset(forms), names=frozenset(names))


def census_of(texts, rules="careful"):
    rule_set = RULE_SETS[rules]
    return take_census([as_texts(texts)], rule_set.character_classes(), rule_set.contexts)


def chosen_from(*texts, **settings):
    return RULE_SETS["careful"].choose_lexicon(census_of(texts), VocabularySpec(**settings), "test")
