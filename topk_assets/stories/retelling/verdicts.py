"""Whether a reply is a retelling of its story. Being inside the vocabulary is not enough."""

import re
from collections.abc import Sequence

import numpy as np

from topk_assets.stories.retelling.requests import CUT_OFF, REFUSED, REJECTED, Reply
from topk_assets.vocabulary.dictionary import word_set
from topk_assets.vocabulary.rewriter import KEPT

_SHORTEST, _LONGEST = 0.6, 1.8  # of the story's length in words
_MOST_REPEATED = 0.2  # of the runs of four words, beyond the story's own share
_LEAST_RECALLED, _LEAST_GROUNDED = 0.75, 0.3

FAILURES = {
    "retell_rejected": "The server rejected the request, as it does one that is too long.",
    "retell_refusal": "The reply is empty, or declines.",
    "retell_cut_off": "The reply ends before its story does.",
    "retell_preamble": "The reply has a title or a remark besides its story.",
    "retell_loops": "The reply repeats itself far more than its story does.",
    "retell_strays": "After every attempt, the reply has words that the lexicon lacks.",
    "retell_too_short": f"The reply has under {_SHORTEST:.0%} of its story's words.",
    "retell_too_long": f"The reply has over {_LONGEST:.0%} of its story's words.",
    "retell_off_topic": "The reply shares too few of its story's words to be about the same.",
}

_DECLINES = re.compile(
    r"(?:(?:i'm|i am) sorry|sorry|i apologize|unfortunately|as an ai|i can ?not|i can't|i won't)\b"
)
_OPENS_WITH_A_REMARK = re.compile(
    r"(?:sure|okay|ok|yes|certainly|of course)\b[,.!]|here(?:'s| is| you go)|title\b|[^\n]*:[ ]*\n"
)
_CLOSES_WITH_A_REMARK = re.compile(
    r"\n(?:\(|note\b|i hope\b|let me know\b|(?:do|would) you )[^\n]*\Z"
)
_HAS_A_TITLE = re.compile(r"[^\n.!?\"]{1,60}\n")
_ENDS_A_SENTENCE = re.compile(r"[.!?…][\"')]*\Z")
_WORD = re.compile(r"[^\W\d_]+")
# Words that any two stories share.
_COMMON = word_set(
    "a about after again all an and are as at be big but came can could d day did didn do don "
    "for from go good got had happy has have he her him his i if in into is it its little ll "
    "m me my named no not now of on once one out re s said saw she so t that the their them then "
    "there they this time to too up upon very wanted was we went were what when will with you your"
)


def verdict_on(story: str, reply: Reply, strays: Sequence[str], forms: frozenset[str]) -> str:
    """KEPT, or the first of the FAILURES that applies. What the story itself does is allowed."""
    before, after = story.lower(), reply.story.lower()
    old_words, new_words = _WORD.findall(before), _WORD.findall(after)

    def is_new(pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(after) and not pattern.match(before))

    if reply.finish == REJECTED:
        return "retell_rejected"
    if reply.finish == REFUSED or not (new_words or reply.finish == CUT_OFF) or is_new(_DECLINES):
        return "retell_refusal"
    if _repeated_share(new_words) > _repeated_share(old_words) + _MOST_REPEATED:
        return "retell_loops"
    if _stutters(new_words) and not _stutters(old_words):  # too short a loop for that share
        return "retell_loops"
    closes_with_a_remark = _CLOSES_WITH_A_REMARK.search(after)
    if closes_with_a_remark and not _CLOSES_WITH_A_REMARK.search(before):
        return "retell_preamble"
    if reply.finish == CUT_OFF or (
        _ENDS_A_SENTENCE.search(before) and not _ENDS_A_SENTENCE.search(after)
    ):
        return "retell_cut_off"
    if is_new(_OPENS_WITH_A_REMARK) or is_new(_HAS_A_TITLE):
        return "retell_preamble"
    if strays:
        return "retell_strays"
    if len(new_words) < _SHORTEST * len(old_words):
        return "retell_too_short"
    if len(new_words) > _LONGEST * len(old_words):
        return "retell_too_long"
    recalled, grounded = shared_words(old_words, new_words, forms)
    if recalled < _LEAST_RECALLED or grounded < _LEAST_GROUNDED:
        return "retell_off_topic"
    return KEPT


def _stutters(words: Sequence[str]) -> bool:
    """Whether a phrase of up to 12 words comes four times in a row.

    >>> [_stutters(("so " + "he hid " * times).split()) for times in (3, 4)]
    [False, True]
    """
    codes = np.fromiter(map(hash, words), np.int64, len(words))
    return any(b"\1" * 3 * n in (codes[n:] == codes[:-n]).tobytes() for n in range(1, 13))


def _repeated_share(words: Sequence[str]) -> float:
    """
    >>> _repeated_share("hid hid hid hid hid".split()), _repeated_share("he hid the box".split())
    (0.5, 0.0)
    """
    runs = list(zip(words, words[1:], words[2:], words[3:], strict=False))
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def shared_words(
    story: Sequence[str], reply: Sequence[str], forms: frozenset[str]
) -> tuple[float, float]:
    """Of the story's telling words that the reply may use, the share that it does use. And of the
    reply's telling words, the share that the story has."""
    usable, used = set(story).intersection(forms) - _COMMON, set(reply) - _COMMON
    recalled = len(usable & used) / len(usable) if usable else 1.0
    return recalled, len(used.intersection(story)) / len(used) if used else 0.0
