"""Which lemmas a form can belong to, and which forms a lemma has."""

from topk_assets.vocabulary.careful.grammar import IRREGULAR_LEMMAS, MOSTLY_NOUNS, OWN_LEMMAS
from topk_assets.vocabulary.dictionary import Readings, inflections_of, lemmas_of

_SUFFIXES = {"NNS": "s", "VBZ": "s", "VBD": "ed", "VBN": "ed", "VBG": "ing", "JJR": "er"}
_SUFFIXES |= {"RBR": "er", "JJS": "est", "RBS": "est"}
INFLECTIONS = tuple(sorted(set(_SUFFIXES.values())))


def readings_of(form: str) -> Readings:
    """Lemmas by part of speech; nothing for a word that the dictionary lacks."""
    if form in IRREGULAR_LEMMAS or form in OWN_LEMMAS:
        return {"": (IRREGULAR_LEMMAS.get(form, form),)}
    return lemmas_of(form)


def candidates_of(form: str) -> set[str]:
    return {lemma for lemmas in readings_of(form).values() for lemma in lemmas}


def spellings_of(lemma: str) -> tuple[str, ...]:
    """The ways to write one lemma, the usual one first.

    >>> spellings_of("instal"), spellings_of("saw")
    (('install', 'instal'), ('saw',))
    """
    for part, lemmas in readings_of(lemma).items():
        if lemma in lemmas and all(readings_of(each).get(part) == lemmas for each in lemmas):
            return lemmas
    return (lemma,)


def forms_of(lemma: str) -> set[str]:
    """Every form that the dictionary gives, whether or not anyone writes it."""
    irregular = (form for form, its in IRREGULAR_LEMMAS.items() if its == lemma)
    return {lemma, *irregular}.union(*inflections_of(lemma).values())


def regular_stems(form: str) -> list[str]:
    """What a word that the dictionary lacks may be a form of.

    >>> regular_stems("teddies"), regular_stems("meowed")
    (['teddy', 'teddie', 'teddi'], ['meowe', 'meow'])
    """
    endings = (("ies", "y"), ("s", ""), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", ""))
    stems = (form.removesuffix(old) + new for old, new in endings if form.endswith(old))
    return [stem for stem in stems if len(stem) >= 3]


def analyze(form: str) -> tuple[str, str]:
    """A lemma and a regular ending, without a corpus to ask. Placeholders are numbered by it.

    >>> [analyze(form) for form in ("cats", "running", "ran", "happier", "ground", "zork")]
    [('cat', 's'), ('run', 'ing'), ('run', 'ed'), ('happy', 'er'), ('ground', ''), ('zork', '')]
    """
    readings = readings_of(form)
    others = [lemma for lemmas in readings.values() for lemma in lemmas if lemma != form]
    is_noun = form in readings.get("NOUN", ()) and not form.endswith(("s", "ed", "ing"))
    if is_noun and form not in MOSTLY_NOUNS:  # "drove" and "spoke" are seldom nouns
        others = [each for each in readings.get("VERB", ()) if form in _pasts_of(each) - {each}]
    elif is_noun:
        others = []
    if not others or others[0] in spellings_of(form):
        return spellings_of(form)[0], ""
    tags = (tag for tag, forms in inflections_of(others[0]).items() if form in forms)
    return spellings_of(others[0])[0], next(
        (_SUFFIXES[tag] for tag in tags if tag in _SUFFIXES), ""
    )


def _pasts_of(verb: str) -> set[str]:
    return set(inflections_of(verb).get("VBD", ()))
