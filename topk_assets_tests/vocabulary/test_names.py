import pytest

from topk_assets import rewrite
from topk_assets_tests.vocabulary.lexicons import chosen_from, lexicon_of

TRIPS = [
    f'{name} went to Ohio. Suddenly it rained in Ohio. "Yum!" they said.'
    for name in ("Tom", "Amy", "Kelsey")
] * 4


def test_a_name_that_only_opens_sentences_takes_no_lemmas_place():
    lexicon = chosen_from(*TRIPS, k=50)
    assert lexicon.names == {"Tom", "Amy", "Kelsey", "Ohio"}
    assert {"suddenly", "yum"} <= lexicon.forms and not {"tom", "amy", "kelsey"} & lexicon.forms


def test_people_come_before_places():
    assert chosen_from(*TRIPS, k=50, n_names=3).names == {"Tom", "Amy", "Kelsey"}


WORDS = lexicon_of("and i is it page pages ran sat the", ["Amy", "Ohio", "Tom"])


@pytest.mark.parametrize(
    ("text", "hidden", "substituted"),
    [
        ("John sat. John ran.", "<NAME_1> sat. <NAME_1> ran.", "Tom sat. Tom ran."),
        ("Sue and I ran.", "<NAME_1> and I ran.", "Amy and I ran."),
        ("Zork sat.", "<NAME_1> sat.", "<NAME_1> sat."),
        ("Seven pages ran.", "<UNK_1> pages ran.", "<UNK_1> pages ran."),
        ("Mark the page.", "<UNK_1> the page.", "<UNK_1> the page."),
        ("Otters ran. Milk is it.", "<UNK_1> ran. <UNK_2> is it.", "<UNK_1> ran. <UNK_2> is it."),
    ],
)
def test_a_name_may_only_open_sentences_and_its_substitute_is_a_persons(text, hidden, substituted):
    assert rewrite(text, WORDS).text == hidden
    assert rewrite(text, WORDS, substitute_names=True).text == substituted
