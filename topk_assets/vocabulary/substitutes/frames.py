"""Frames: the neighbours beside which a substitute holds. See docs/how-to/keep-more-text.md."""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from topk_assets.vocabulary.careful import grammar, modifiers
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.careful.word import CarefulWord
from topk_assets.vocabulary.english import word_set

_OBJECTS = word_set(
    "me you him her it us them myself yourself himself herself itself ourselves themselves "
    "everyone someone anyone everything something anything nothing"
)
_LISTED = {
    "DET": grammar.DETERMINERS,
    "SUBJ": grammar.SUBJECTS - {"there"},
    "OBJ": _OBJECTS,
    "NP": grammar.DETERMINERS | _OBJECTS | word_set("all both each every lots more"),
    "PREP": grammar.PREPOSITIONS,
    "CONJ": grammar.CONJUNCTIONS,
    "BE": grammar.LINKING_VERBS,
    "DEGREE": modifiers.INTENSIFIERS | modifiers.GRADERS - {"this", "that", "little"},
    "WH": word_set("how what when where who why"),
    "END": grammar.SENTENCE_ENDS | {";"},
    "COMMA": frozenset(","),
    "QUOTE": frozenset("\"'"),
}
CLASSES = frozenset({*_LISTED, "NAME", "NOUN", "VERB", "ING", "ADJ", "ANY"})
_FARTHEST = 4


class Frame(NamedTuple):
    forbids: bool
    neighbours: tuple[tuple[int, frozenset[str]], ...]  # an offset, and what may stand there
    in_story: frozenset[str]  # if it has any, the story must have one of them


def parse_frames(text: str) -> tuple[Frame, ...]:
    """
    >>> parse_frames("! _ up")
    (Frame(forbids=True, neighbours=((1, frozenset({'up'})),), in_story=frozenset()),)
    """
    return tuple(_parse(each.strip()) for each in text.split("|") if each.strip())


def hold(
    frames: Sequence[Frame], words: Sequence[CarefulWord], span: range, story: Set[str]
) -> bool:
    """None that forbids may match, and of the others, if there are any, one must."""
    is_needed = is_met = False
    for forbids, neighbours, in_story in frames:
        for offset, wanted in neighbours:
            if wanted.isdisjoint(words[(span[-1] if offset > 0 else span[0]) + offset].marks):
                matches = False
                break
        else:
            matches = not (in_story and in_story.isdisjoint(story))
        if forbids and matches:
            return False
        is_needed, is_met = is_needed or not forbids, is_met or matches
    return is_met or not is_needed


def marks_of(word: CarefulWord) -> frozenset[str]:
    """The word, and each class that it is in. A story's edge is not ANY, so no frame passes it."""
    stem, clitic = split_clitic(word.low)
    is_open = word.is_word and stem not in grammar.FUNCTION_WORDS
    is_name = is_open and word.text[0].isupper()
    described = {
        "DET": word.is_possessive,
        "NP": word.is_possessive or is_name,
        "SUBJ": is_name and not clitic,
        "BE": clitic in ("'m", "'re") or (clitic == "'s" and not is_open),
        "NAME": is_name,
        "NOUN": word.is_noun,
        "VERB": word.is_plain_verb,
        "ING": word.is_verb and stem.endswith("ing") and not word.is_plain_verb,
        "ADJ": word.is_adjective or (is_open and word.can_be_modifier and not word.is_adverb),
        "ANY": bool(word.text),
    }
    listed = (name for name, members in _LISTED.items() if word.low in members)
    return frozenset({word.low, *listed, *(name for name, is_in in described.items() if is_in)})


def _parse(frame: str) -> Frame:
    forbids, parts = frame.startswith("!"), re.sub(r"\s*/\s*", "/", frame).removeprefix("!").split()
    if not all(word for part in parts for word in part.removeprefix("~").split("/")):
        raise ValueError(f"the frame {frame!r} has a / or ~ without its word")
    in_story = frozenset(w for part in parts if part[0] == "~" for w in part[1:].lower().split("/"))
    parts = [part for part in parts if part[0] != "~"] or ["_"]
    if parts.count("_") != 1:
        raise ValueError(f"the frame {frame!r} needs one _ for the word itself")
    here = parts.index("_")
    if max(here, len(parts) - 1 - here) > _FARTHEST:
        raise ValueError(f"the frame {frame!r} reaches more than {_FARTHEST} words from _")
    places = {n - here: frozenset(part.split("/")) for n, part in enumerate(parts) if n != here}
    if unknown := {w for each in places.values() for w in each if w != w.lower()} - CLASSES:
        raise ValueError(f"{min(unknown)} is none of {', '.join(sorted(CLASSES))}")
    for offset, wanted in places.items():
        if "END" in wanted and offset + (1 if offset > 0 else -1) in places:
            raise ValueError(f"the frame {frame!r} goes on past an END")
    # The nearest first, so that matching stops at the edge of a story.
    return Frame(forbids, tuple(sorted(places.items(), key=lambda at: abs(at[0]))), in_story)
