"""Words that are respelled in one sense only: "keep mum" is no mom, and "a mummy" no mommy."""

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.edits import Change, Outcome


def hide_unless_mother(story: EditedStory, at: int) -> None:
    word, previous = story.words[at], story.words[at - 1]
    stem, clitic = split_clitic(word.low)
    if stem == "mum":
        is_mother = previous.low not in ("keep", "keeping", "keeps", "kept", "stay", "stayed")
    elif word.text[0].isupper():
        is_mother = previous.low not in ("a", "the")
    else:
        is_mother = (
            previous.is_possessive or not previous.is_word or previous.low in grammar.SPEECH_VERBS
        )
    if not is_mother:
        story.replace(at, at, Change(Outcome.UNK, "hide_word", clitic, stem))
