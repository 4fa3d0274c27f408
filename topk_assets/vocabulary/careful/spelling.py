"""The shape of a word: its clitic, its American spelling, "a" or "an", its lemma and its forms."""

import re
from functools import lru_cache

from topk_assets.engine.patterns import CLITIC
from topk_assets.vocabulary.careful.english import IRREGULAR_LEMMAS, MOSTLY_NOUNS, OWN_LEMMAS
from topk_assets.vocabulary.dictionary import Readings, inflections_of, lemmas_of

_TAKE_NOT = "are could did do does had has have is might must need should was were would"
NEGATED = {
    "ain't": "be",
    "can't": "can",
    "cannot": "can",
    "shan't": "shall",
    "won't": "will",
    **{f"{verb}n't": verb for verb in _TAKE_NOT.split()},
}
_CLITIC = re.compile(rf"(?<=\w){CLITIC}$", re.IGNORECASE)
SMALL_NUMBER = re.compile(r"[0-9]{1,4}(\.[0-9]{1,2}|st|nd|rd|th|s)?")

_AMERICAN_WORDS = {
    british + ending: american + ending
    for british, american in {
        "aeroplane": "airplane",
        "cheque": "check",
        "cosy": "cozy",
        "defence": "defense",
        "grey": "gray",
        "jewellery": "jewelry",
        "moustache": "mustache",
        "mum": "mom",
        "mummy": "mommy",
        "plough": "plow",
        "practise": "practice",
        "practised": "practiced",
        "practising": "practicing",
        "programme": "program",
        "pyjama": "pajama",
        "tyre": "tire",
    }.items()
    for ending in ("", "s")
}
_AMERICAN_STEMS = [
    (r"(arm|behavi|col|endeav|fav|flav|harb|hon|hum|lab|neighb|od|parl|rum|sav|vap)our", r"\1or"),
    (r"^(cen|centime|kilome|li|me|thea)tre(s?)$", r"\1ter\2"),
    (
        r"^(cancel|dial|fuel|label|level|marvel|model|quarrel|signal|travel)l(?=ed|er|ing|ous)",
        r"\1",
    ),
]
_ISE = re.compile(r"(?<=[a-z]{3}[iy])s(?=(e|es|ed|ing|ation|ations)$)")
# Between them, these two cover every form that is respelled here. The pattern is for RE2.
RESPELLED = frozenset([*NEGATED, *_AMERICAN_WORDS])
MAY_BE_BRITISH = "our|tre|ll(e|ing|ous)|[iy]s(e|ing|ation)"

_SOUNDS_LIKE_VOWEL = re.compile(
    r"heir|honest|hono|hour|x-|8|1[18](?!\d)|(?!eu|ewe|once|one\b|u[bfklrstv][aeiou]|uni(?![dmn]))[aeiou]"
)


def split_clitic(word: str) -> tuple[str, str]:
    """
    >>> [split_clitic(word) for word in ("Tom's", "we'll", "o'clock", "don't")]
    [('Tom', "'s"), ('we', "'ll"), ("o'clock", ''), ("don't", '')]
    """
    found = _CLITIC.search(word) if "'" in word else None
    return (word[: found.start()], word[found.start() :]) if found else (word, "")


def form_of(word: str) -> str:
    """The lowercase form that must be in the lexicon for this word to be allowed.

    >>> [form_of(word) for word in ("Dog's", "can't", "Won't", "DON'T", "o'clock")]
    ['dog', 'can', 'will', 'do', "o'clock"]
    """
    stem = split_clitic(word.lower())[0]
    return NEGATED.get(stem, stem)


def americanize(form: str) -> str:
    """
    >>> [americanize(form) for form in ("colourful", "centres", "travelled", "four", "filled")]
    ['colorful', 'centers', 'traveled', 'four', 'filled']
    """
    form = _AMERICAN_WORDS.get(form, form)
    if "our" in form or "tre" in form or "ll" in form:
        for british, american in _AMERICAN_STEMS:
            form = re.sub(british, american, form)
    return form


def with_ize(form: str) -> str:
    """A guess, to be trusted only if the result is known to be a word.

    >>> with_ize("realised"), with_ize("analyse"), with_ize("prise")
    ('realized', 'analyze', 'prise')
    """
    return _ISE.sub("z", form)


@lru_cache(maxsize=10_000)
def article_for(word: str) -> str:
    """
    >>> [article_for(word) for word in ("owl", "honest", "useful", "unicorn", "unhappy", "dog")]
    ['an', 'an', 'a', 'a', 'an', 'a']
    """
    return "an" if _SOUNDS_LIKE_VOWEL.match(word.lower()) else "a"


def match_case(model: str, word: str) -> str:
    if len(model) > 1 and model.isupper():
        return word.upper()
    return word[0].upper() + word[1:] if model[0].isupper() else word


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
    ending = next((_SUFFIXES[tag] for tag in tags if tag in _SUFFIXES), "")
    return spellings_of(others[0])[0], ending


def _pasts_of(verb: str) -> set[str]:
    return set(inflections_of(verb).get("VBD", ()))
