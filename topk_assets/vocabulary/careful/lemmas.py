"""Which lemmas a form can belong to, and which forms a lemma has."""

from topk_assets.vocabulary.careful.grammar import IRREGULAR_LEMMAS, OWN_LEMMAS
from topk_assets.vocabulary.dictionary import Entry, inflections_of, lemmas_of

_SUFFIXES = {"NNS": "s", "VBZ": "s", "VBD": "ed", "VBN": "ed", "VBG": "ing", "JJR": "er"}
_SUFFIXES |= {"RBR": "er", "JJS": "est", "RBS": "est"}
INFLECTIONS = tuple(sorted(set(_SUFFIXES.values())))


def readings_of(form: str) -> Entry:
    """Lemmas by part of speech; nothing for a word that the dictionary lacks."""
    if form in IRREGULAR_LEMMAS or form in OWN_LEMMAS:
        return {"": (IRREGULAR_LEMMAS.get(form, form),)}
    return lemmas_of(form)


def candidates_of(form: str) -> set[str]:
    return {lemma for lemmas in readings_of(form).values() for lemma in lemmas}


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
    if not others or (form in readings.get("NOUN", ()) and not form.endswith(("s", "ed", "ing"))):
        return form, ""
    tags = (tag for tag, forms in inflections_of(others[0]).items() if form in forms)
    return others[0], next((_SUFFIXES[tag] for tag in tags if tag in _SUFFIXES), "")
