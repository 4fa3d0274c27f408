"""Numbers are judged whole, with their thousands commas and decimal point."""

import re

from topk_assets.vocabulary.careful.check import NUMBER_JOINT, fault_of
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.lexicon import Lexicon

_JOINT = re.compile(NUMBER_JOINT)


def hide_number(story: EditedStory, at: int, lexicon: Lexicon) -> None:
    last = at
    while _continues(story, last):
        last += 2
    if last == at:
        return  # a token alone has its change from the table
    whole = "".join(word.text for word in story.words[at : last + 1])
    if fault := fault_of(whole, lexicon):
        stem, clitic = split_clitic(whole)
        outcome, rule = (
            (Outcome.NUM, "hide_number") if fault == "number" else (Outcome.UNK, "hide_word")
        )
        story.replace(at, last, Change(outcome, rule, clitic, stem))
    else:
        story.leave(at, last)


def _continues(story: EditedStory, at: int) -> bool:
    words = story.words
    if words[at + 1].text not in (".", ",") or not story.touches_next(at):
        return False
    around = words[at].text[-1] + words[at + 1].text + words[at + 2].text[:4]
    return story.touches_next(at + 1) and _JOINT.match(around, 1) is not None
