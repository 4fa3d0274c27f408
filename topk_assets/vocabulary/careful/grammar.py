"""Closed classes of words. The dictionary calls most of them nouns, or does not know them."""

from topk_assets.vocabulary.english import PRONOUN_FORMS, word_set

ARTICLES = word_set("a an")
POSSESSIVES = word_set("my your his her its our their")
DETERMINERS = (
    ARTICLES
    | POSSESSIVES
    | word_set("the this that these those some another many several one two three four five")
)
SUBJECTS = word_set("i you he she it we they there everyone someone something everything")
PREPOSITIONS = word_set(
    "about above across after against along among around at before behind below beneath beside "
    "between beyond by down during for from in inside into like near of off on onto out outside "
    "over past through to toward towards under until up upon with within without"
)
CONJUNCTIONS = word_set(
    "although and as because but if nor or since so than then though till unless when whenever "
    "where whether while yet"
)
AUXILIARIES = word_set(
    "am are be been being can could did do does had has have is may might must shall should was "
    "were will would"
)
FUNCTION_WORDS = (
    DETERMINERS
    | SUBJECTS
    | PREPOSITIONS
    | CONJUNCTIONS
    | AUXILIARIES
    | frozenset(form for forms in PRONOUN_FORMS.values() for form in forms)
    | word_set(
        "again ago all alone already also always any anymore anyone anything anyway away back both "
        "each either else enough even ever every everybody everywhere few first here home how just "
        "last later least less more most much neither never next no nobody none not nothing now "
        "once ones only other others own please right same somebody sometimes somewhere soon still "
        "such today together tomorrow tonight too twice very well what whatever which who whom "
        "whose why yes yesterday"
    )
)
LINKING_VERBS = word_set(
    "am appear appeared appears are be became become becomes becoming been being feel feeling "
    "feels felt is look looked looking looks remain remained remains seem seemed seems smell "
    "smelled smells sound sounded sounds stay stayed stays taste tasted tastes was were"
)
# After one of these, a sentence with a modifier removed may claim more than it did:
# "not a sad dog", "every red ball", "the only tall tree".
LIMITERS = word_set(
    "all any avoid avoided avoids barely best biggest cannot each every except favorite few first "
    "hardly hate hated hates if instead last least less most neither never no nobody none nor not "
    "nothing nowhere only rarely rather scarcely seldom than unless whenever whether without "
    "even enough too which"
)
MODALS = word_set("can could let's may might must please should")
SENTENCE_ENDS = frozenset({"", ".", "!", "?", ":", "…", "\n"})
QUOTES = frozenset("\"'([")
SPEECH_VERBS = word_set(
    "answered ask asked asks called cried exclaimed replied said say saying says screamed "
    "shouted shouts thought whispered yelled"
)

TITLES = word_set("dr mr mrs ms prof")
NEVER_NAMES = TITLES | word_set(
    "aunt auntie bye dad daddy goodbye grandma grandpa hello hey hi i mama miss mom momma mommy "
    "mum mummy oh ok okay oops ouch papa please sir sorry thanks tv uncle wow yay yes "
    "monday tuesday wednesday thursday friday saturday sunday christmas easter halloween"
)
# What is left of a contraction that a corpus has spaced out, as in "didn 't".
FRAGMENTS = frozenset("bcdefghjklmnopqrstuvwxyz") | word_set(
    "ain aren ca couldn didn doesn don hadn hasn isn ll n't re shouldn ve wasn weren wo wouldn"
)
IRREGULAR_LEMMAS = {
    "an": "a",
    "these": "this",
    "those": "that",
    **{form: lemma for lemma, forms in PRONOUN_FORMS.items() for form in forms},
}
# The dictionary also reads these as forms of unrelated words: "feed" as the past of "fee".
OWN_LEMMAS = word_set("clothes evening feed number pudding real seed stove wedding")
# These are also the past of a verb.
MOSTLY_NOUNS = word_set("bit bore dove ground rose slew wound")
