"""What the damage detectors know about English. Shares no list with the rules that it judges."""

import re
import unicodedata
from functools import cache

from lemminflect import getAllLemmas


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = words("a an")
DEFINITE = words("the this that these those my your his her its our their")
DETERMINERS = ARTICLES | DEFINITE | words("some any every each no another")
SUBJECTS = words("i you he she it we they there everyone everybody someone nobody")
PRONOUNS = SUBJECTS | words("me him us them something anything nothing everything")
CONJUNCTIONS = words("and but or yet nor")
SUBORDINATORS = words(
    "because when while if until since though although so that who which where what why how then"
)
PREPOSITIONS = words(
    """about above across after against along around as at before behind below beside between by
    down during for from in inside into like near of off on onto out outside over than through to
    toward towards under up upon with without"""
)
BE = words("am is are was were be been being isn't aren't wasn't weren't it's that's i'm you're")
AUXILIARIES = BE | words(
    "has have had do does did can could will would shall should may might must"
)
PLACE_AND_TIME = words(
    "here again too now today tomorrow yesterday anymore together away all enough ever also not"
)
FUNCTION_WORDS = (
    DETERMINERS
    | PRONOUNS
    | CONJUNCTIONS
    | SUBORDINATORS
    | PREPOSITIONS
    | AUXILIARIES
    | PLACE_AND_TIME
)
DEGREE = words(
    """very so too as more most less least how quite really extremely rather pretty super
    incredibly especially"""
)
NEGATIONS = words("not no never nobody nothing none neither nor without cannot hardly barely")
QUANTITIES = words(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion dozen few fewer several many much half both twice enough
    first second third fourth fifth sixth seventh eighth ninth tenth"""
)
# Without one of these a sentence claims something else: a fake snake is not a snake.
TRUTH_CHANGERS = NEGATIONS | words(
    """almost nearly rarely seldom scarcely maybe perhaps probably possibly hopefully supposedly
    seemingly apparently partly mostly usually sometimes occasionally fake false pretend imaginary
    artificial stuffed former wrong same other opposite only next last previous least less"""
)
TITLES = words("mr mrs ms dr prof")
INTERJECTIONS = words(
    """wow oh ok okay hey hi hello bye goodbye goodnight ouch ow oops yay yuck yum yummy hmm mmm uh
    um ah aha aw aww whoa woah whee hooray hurray yes yeah yep nope please thanks sorry shh ew eww
    ugh phew ha haha boo woof meow moo quack ribbit oink achoo vroom beep ta-da uh-oh alright gosh
    yippee wee help sure well look"""
)
LINKING_VERBS = words("be become seem feel look sound smell taste stay remain get grow turn")
_UNLISTED_ADJECTIVES = words(
    """sparkly wiggly bubbly cuddly smelly prickly wobbly giggly wrinkly squiggly twinkly giant
    plastic magic favourite"""
)
# The dictionary lists these as adjectives too; in a story they are nouns.
_SELDOM_ADJECTIVES = words(
    """daughter sister mother country piano mineral cereal material mechanic toy animal baby family
    garden house kitchen model patient vegetable"""
)
_SILENT_H = re.compile(r"hour|honest|honou?r|heir|x-|(8\d*|11|18)(?!\d)")
_CONSONANT_VOWEL = re.compile(r"uni(?![mn]|de)|unanim|u[bkrst][aeiou]|ufo|u-|eu|ewe|one\b|once")
_BRITISH = [
    (re.compile(pattern), american)
    for pattern, american in [
        (
            r"(col|fav|flav|neighb|hon|hum|behavi|harb|lab|arm|od|rum|sav|savi|vap|parl|splend"
            r"|endeav|vig|glam|val|clam)our",
            r"\1or",
        ),
        (
            r"(?<=\w{3})(?<!prom)(?<!surpr)(?<!adv)(?<!pract)([iy])s(e|ed|es|er|ers|ing|ation)$",
            r"\1z\2",
        ),
        (r"(cent|met|lit|theat|fib|somb|lust)re(?=s?$)", r"\1er"),
        (r"(trave|marve|cance|labe|mode|jewe|quarre|signa|shove|tunne|leve|fue|woo)ll", r"\1l"),
        (r"(def|off|lic|pret)ence", r"\1ense"),
        (r"(dial|catal)ogue", r"\1og"),
        (r"^(learn|burn|dream|spel|smel|spil|spoil|lean|leap)(t|l?ed)$", r"\1ed"),
        (r"^mum(?=(my|mies|s|ma)?('s)?$)", "mom"),
        *(
            pair.split(":")
            for pair in words(
                """grey:gray pyjama:pajama cosy:cozy cosi:cozi tyre:tire plough:plow mould:mold
                moustache:mustache aeroplane:airplane doughnut:donut practis:practic kerb:curb
                programme:program jewelery:jewelry maths:math aluminium:aluminum cheque:check
                yoghurt:yogurt sceptic:skeptic whilst:while amongst:among"""
            )
        ),
    ]
]


@cache
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    return dict(getAllLemmas(word))


def is_form_of(word: str, verbs: frozenset[str]) -> bool:
    return not verbs.isdisjoint(lemmas(word).get("VERB", ()))


def is_content(word: str) -> bool:
    return word[:1].isalpha() and word not in FUNCTION_WORDS


def is_adjective(word: str) -> bool:
    if not is_content(word) or word in _SELDOM_ADJECTIVES:
        return False
    if word in _UNLISTED_ADJECTIVES:
        return True
    if known := lemmas(word):
        return "ADJ" in known or _is_participle(word)
    return "-" in word or bool(re.search(r"(?<!l)y$|(ful|ous|less|ish|ive|able|ic|al|ed)$", word))


def _is_participle(word: str) -> bool:
    return word.endswith(("ed", "en", "ing")) and word not in lemmas(word).get("VERB", (word,))


def is_adverb(word: str) -> bool:
    if word in _UNLISTED_ADJECTIVES or word in _SELDOM_ADJECTIVES:
        return False
    known = lemmas(word)
    return word == "everyday" or ("ADV" in known if known else word.endswith("ly"))


def is_plain_adverb(word: str) -> bool:
    """An adverb that cannot be read as an adjective."""
    return is_adverb(word) and (word == "kindly" or not is_adjective(word))


def is_modifier(word: str) -> bool:
    return is_adjective(word) or is_adverb(word)


def is_noun(word: str) -> bool:
    word = word.removesuffix("'s")
    return is_content(word) and ("NOUN" in lemmas(word) or not lemmas(word))


def is_past_tense(word: str) -> bool:
    bases = lemmas(word).get("VERB", ())
    return any(base != word for base in bases) and not word.endswith(("s", "ing"))


def is_graded(word: str) -> bool:
    """A comparative or a superlative."""
    bases = lemmas(word).get("ADJ", (word,))
    return word in ("best", "worst") or (word.endswith(("er", "est")) and word not in bases)


def is_negation(word: str) -> bool:
    return word in NEGATIONS or word.endswith("n't")


def is_quantity(word: str) -> bool:
    return word[:1].isdigit() or all(part in QUANTITIES for part in word.split("-"))


def article_for(word: str) -> str:
    vowel = unaccented(word)[:1] in tuple("aeiou") and not _CONSONANT_VOWEL.match(word)
    return "an" if vowel or _SILENT_H.match(word) else "a"


def unaccented(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


def american(word: str) -> str:
    """A key that the British and American spellings of a word share."""
    word = unaccented(word)
    for pattern, replacement in _BRITISH:
        word = re.sub(pattern, replacement, word)
    return word
