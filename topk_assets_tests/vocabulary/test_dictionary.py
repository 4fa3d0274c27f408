import lemminflect
import pytest

from topk_assets.vocabulary import dictionary


@pytest.mark.slow
def test_every_entry_is_what_lemminflect_gives():
    for table, ours, theirs in (
        ("lemma", dictionary.lemmas_of, lemminflect.getAllLemmas),
        ("infl", dictionary.inflections_of, lemminflect.getAllInflections),
    ):
        listed = [*dictionary._lines_by_word(table), *dictionary._overrides(table), "zork", "must"]
        assert len(listed) > 20_000
        for word in {word.lower() for word in listed}:
            assert list(ours(word).items()) == list(theirs(word).items()), word
