"""Damage done by deleting a run of tokens: what is left hanging, and what is no longer said."""

import re
from collections.abc import Callable, Iterator

from benchmarks import damage_words as english
from benchmarks.damage_alignment import opens_quotation, starts_sentence
from benchmarks.damage_cut import JOINERS, Cut
from benchmarks.damage_words import words

_STOPS = words(". ! ? ; :")
_MARKS = _STOPS | {",", ""}
_SUBJECTS_ONLY = words("i he she we they")
# Nouns that only carry their adjective: "it was a day", "in a voice", "she had eyes".
_OCCASIONS = words("day night morning afternoon evening time way mood manner voice tone person")
_EMPTY_COMPLEMENTS = words("thing place idea job world year life feeling experience sight")
_FEATURES = words("face eyes hair heart look expression skin fur legs ears nose color weather")
_NEEDS_MANNER = words("treat behave fare")
_VERDICTS = words("badly well poorly smoothly wrong seriously differently terribly perfectly")
_NEEDS_VERDICT = words("act do go end take feel think turn sleep")
_DIRECTIONS = words(
    """upstairs downstairs indoors outdoors ahead aside apart forward backward backwards nearby
    underground underwater abroad ashore aboard home back far somewhere anywhere everywhere ago"""
)


def _empty_sentence(cut: Cut) -> bool:
    closes = cut.after(1) in _STOPS | {""} or (
        cut.after(1) == '"' and not opens_quotation(cut.story.old, cut.span.stop)
    )
    return bool(cut.content) and cut.opens and (closes or cut.keys[-1] in _STOPS - {"."})


def _dangling_comma(cut: Cut) -> bool:
    left, right = cut.before(1), cut.after(1)
    if right == ",":
        needs_more = english.DETERMINERS - {"her", "that", "this"} | english.CONJUNCTIONS
        in_list = cut.is_attributive and left in english.PREPOSITIONS
        splits_subject = cut.keys[0] == "," and left in _SUBJECTS_ONLY
        return cut.opens or left in needs_more | {","} or in_list or splits_subject
    if left != ",":
        return False
    if cut.keys[-1] == "," and cut.before(2) in _SUBJECTS_ONLY:
        return True
    follows_adjective = cut.is_attributive and english.is_adjective(cut.before(2))
    return right in _MARKS or (follows_adjective and right == cut.noun)


def _dangling_conjunction(cut: Cut) -> bool:
    left, right = cut.before(1), cut.after(1)
    if left in english.CONJUNCTIONS:
        if right in _MARKS | english.CONJUNCTIONS:
            return True
        if cut.is_attributive:
            # "a big and [shiny] ball", but not "cake and [tasty] pie".
            listed = english.is_adjective(cut.before(2)) and (
                not english.is_noun(cut.before(2)) or cut.before(3) in english.ARTICLES
            )
            return listed and right == cut.noun
        pairs_adverbs = cut.before(2).endswith("ly") and english.is_adverb(cut.before(2))
        return pairs_adverbs and right in english.PREPOSITIONS
    if right in english.CONJUNCTIONS:
        if cut.opens:
            return True
        if left in english.DETERMINERS - {"her", "that", "this", "some"}:
            return True
        pairs_adverbs = cut.after(2).endswith("ly") and english.is_adverb(cut.after(2))
        return pairs_adverbs and (
            cut.after(3) in _MARKS | english.PREPOSITIONS or left in _SUBJECTS_ONLY
        )
    return False


def _dangling_degree(cut: Cut) -> bool:
    left, right = cut.before(1), cut.after(1)
    if cut.keeps_sibling and cut.keys[-1] in JOINERS:
        return False
    if left == "so":
        is_conjunction = cut.before(2) in _MARKS | {"and", '"'}
        if not is_conjunction and right not in english.SUBJECTS:
            return True
    elif left in words("very too how quite extremely rather") or (
        left in english.DEGREE - {"pretty"}
        and (not cut.is_attributive or left in ("most", "least") or cut.before(2) == "a")
        and cut.keys[0] not in JOINERS
        and "VERB" not in english.lemmas(right)
    ):
        return cut.keys[0] not in JOINERS
    if right in ("than", "enough") and not cut.keeps_sibling:
        return True
    if right == "as" and "as" in cut.keys:
        return True
    return "so" in cut.keys and right == "that" and not cut.keeps_sibling


def _quantity(cut: Cut) -> bool:
    return any(map(english.is_quantity, cut.content))


def _name(cut: Cut) -> bool:
    old = cut.story.old
    return any(
        old[at].text[0].isupper()
        and old[at].key in cut.content
        and (not starts_sentence(old, at) or not _opens_as_modifier(cut, old[at].key))
        for at in cut.span
    )


def _opens_as_modifier(cut: Cut, key: str) -> bool:
    if english.lemmas(key) or key in english.INTERJECTIONS:
        return True
    return key.endswith("ly") and (
        english.is_adjective(key[:-2]) or "," in (cut.keys[-1], cut.after(1))
    )


def _needed_word(cut: Cut) -> bool:
    if any(not english.is_modifier(key) or key in english.PREPOSITIONS for key in cut.content):
        return True
    # An adjective with no noun after it was the noun: "the [orange] fell", "a [tall] one".
    headless = not cut.noun or (cut.noun == "one" and cut.before(1) in english.ARTICLES)
    if cut.is_adjectival and english.is_noun(cut.content[-1]):
        verb_follows = english.is_past_tense(cut.after(1)) and not english.is_content(cut.after(2))
        headless = headless or verb_follows
    needs_noun = english.DETERMINERS - {"her", "that", "this"}
    return cut.is_adjectival and headless and cut.before(1) in needs_noun


def _predicate(cut: Cut) -> bool:
    if not cut.is_adjectival:
        return False
    if cut.keeps_sibling:
        # "glad [and proud] of her": what follows belonged to the deleted word.
        return cut.keys[0] in JOINERS and cut.after(1) in words("of to with about at that")
    if cut.is_attributive:
        return False
    if cut.before(1) in words("something anything nothing someone somewhere"):
        return False
    if not english.is_adverb(cut.content[-1]):
        return True
    verb = next((key for key in cut.clause if key not in english.DEGREE | {"not"}), "")
    is_linked = verb in english.BE or english.is_form_of(verb, english.LINKING_VERBS)
    return is_linked and not english.is_content(cut.after(1))


def _empty_noun(cut: Cut) -> bool:
    if cut.after(1) != cut.noun or not cut.is_attributive or cut.keeps_sibling or cut.hides_noun:
        return False
    has_article = cut.before(1) in english.ARTICLES
    head = cut.before(1 + has_article)
    if cut.noun in _FEATURES:
        return head in words("had has have with")
    if not has_article or cut.after(2) in words("who that when where of to"):
        return False
    if cut.noun in _OCCASIONS:
        return True
    return cut.noun in _EMPTY_COMPLEMENTS and head in english.BE and cut.before(3) != "there"


def _needed_adverb(cut: Cut) -> bool:
    if cut.is_attributive or cut.keeps_sibling or not cut.content:
        return False
    if cut.content[-1] in _DIRECTIONS or (cut.after(1), cut.after(2)) == ("ever", "after"):
        return True
    verbs = _NEEDS_MANNER | _NEEDS_VERDICT if cut.content[-1] in _VERDICTS else _NEEDS_MANNER
    ends_phrase = not english.is_content(cut.after(1))
    governed = (
        english.is_form_of(key, verbs) and cut.before(distance + 1) not in english.DETERMINERS
        for distance, key in enumerate(cut.clause[:3], 1)
    )
    return ends_phrase and any(governed)


def _lost_instruction(cut: Cut) -> bool:
    """As in "you must walk [slowly]" and "good at reading [quickly]"."""
    if cut.keeps_sibling or not cut.content or not english.is_plain_adverb(cut.content[-1]):
        return False
    if english.is_content(cut.after(1)):
        return False
    clause = " ".join(reversed(cut.clause))
    return bool(re.search(r"\b(must|should|please|(good|bad|great) at)\b", clause))


def _widened_warning(cut: Cut) -> bool:
    """As in "keep away from the [hot] pans"."""
    if not cut.is_attributive or cut.keeps_sibling or cut.hides_noun or cut.after(1) != cut.noun:
        return False
    clause = " ".join(reversed(cut.clause))
    warns = re.search(r"\b((stay|keep) away from|careful (of|with)|beware of)( the)?$", clause)
    return bool(warns) and cut.noun.endswith("s")


def _under_negation(cut: Cut) -> bool:
    if not cut.content or cut.hides_noun or not any(map(english.is_negation, cut.clause)):
        return False
    if not cut.is_attributive:
        return cut.content != ["actually"]
    # "did not see the [shiny] ball" is about the same ball; "a [shiny] ball" is not.
    determiner = next((key for key in cut.clause if not _is_listed(key)), "")
    return determiner not in english.DEFINITE and not determiner.endswith("'s")


def _is_listed(key: str) -> bool:
    return english.is_adjective(key) or key in JOINERS | english.DEGREE


def _changed_claim(cut: Cut) -> bool:
    if english.TRUTH_CHANGERS.intersection(cut.keys) or any(map(english.is_negation, cut.keys)):
        return True
    if "too" in cut.keys or "or" in cut.keys or (cut.before(1), *cut.keys) == (",", "especially"):
        return True
    if not cut.is_attributive or cut.hides_noun:
        return False
    if cut.before(1) in ("every", "only") or "most" in cut.keys:
        return True
    return any(english.is_graded(key) and key.endswith("st") for key in cut.content)


def _lost_contrast(cut: Cut) -> bool:
    """As in "the [tall] tree and the short tree"."""
    if not cut.is_attributive or cut.keeps_sibling or cut.after(1) != cut.noun:
        return False
    ahead = [cut.after(distance) for distance in range(2, 6)]
    behind = [cut.before(distance) for distance in range(4, 0, -1)]
    determiner = cut.before(1)
    return determiner in english.DETERMINERS and (
        (ahead[0] in ("and", "or") and english.is_adjective(ahead[2]) and ahead[3] == cut.noun)
        or (
            english.is_adjective(behind[0]) and behind[1] == cut.noun and behind[2] in ("and", "or")
        )
    )


def _lost_symbol(cut: Cut) -> bool:
    old = cut.story.old
    return any(
        not old[at].is_word
        and old[at].text != ","
        and not (old[at].text == "." and at > 0 and old[at - 1].key in english.TITLES)
        for at in cut.span
    )


def _lost_capital(cut: Cut) -> bool:
    new = cut.story.new
    had_capital = cut.opens and cut.story.old[cut.span.start].text[0].isupper()
    return had_capital and cut.joint < len(new) and new[cut.joint].text[0].islower()


def _spacing(cut: Cut) -> bool:
    old, new = cut.story.old, cut.story.new
    if cut.joint == len(new) or cut.span.stop == len(old):
        return False
    gap, outer, inner = new[cut.joint].gap, old[cut.span.start].gap, old[cut.span.stop].gap
    if cut.opens:
        return gap != outer
    if new[cut.joint].text in _MARKS:
        return gap != inner
    return gap not in (outer, inner) or (not gap and new[cut.joint].is_word)


# The first that fits names the damage, so the more specific come first.
_WORDING: dict[str, Callable[[Cut], bool]] = {
    "empty sentence": _empty_sentence,
    "deleted quantity": _quantity,
    "deleted name": _name,
    "dangling comma": _dangling_comma,
    "dangling conjunction": _dangling_conjunction,
    "dangling degree word": _dangling_degree,
    "changed claim": _changed_claim,
    "deleted needed adverb": _needed_adverb,
    "deleted needed word": _needed_word,
    "deleted predicate": _predicate,
    "deleted under negation": _under_negation,
    "lost instruction": _lost_instruction,
    "widened warning": _widened_warning,
    "emptied noun": _empty_noun,
    "lost contrast": _lost_contrast,
}
_TYPESETTING: dict[str, Callable[[Cut], bool]] = {
    "lost symbol": _lost_symbol,
    "lost capital": _lost_capital,
    "spacing": _spacing,
}


def judge_cut(cut: Cut) -> Iterator[str]:
    """The kinds of damage that one deleted run does."""
    for detectors in (_WORDING, _TYPESETTING):
        if kind := next((kind for kind, detect in detectors.items() if detect(cut)), None):
            yield kind
