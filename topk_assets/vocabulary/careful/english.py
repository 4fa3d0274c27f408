"""The closed lists of English words that the careful rules ask about.

First come the function words, which the dictionary mostly calls nouns or does not know. Then come
the modifiers that may be deleted, and the words that cannot do without them.
"""

from topk_assets.vocabulary.dictionary import PRONOUN_FORMS, word_set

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


COLORS = word_set(
    "black blue brown colorful golden gray green grey pink purple red silver white yellow"
)
# A "shiny ball" is a ball. A "fake gun" is no gun and "a few days" are not "a days", so only
# words known to be of the first kind are deleted.
DESCRIPTIVE = COLORS | word_set(
    """adorable adventurous amazing ancient angry anxious attractive awesome beautiful bitter
    bold boring bossy bouncy brave bright brilliant bumpy busy calm careful careless charming
    cheap cheerful chilly chubby clean clever clumsy cold comfortable comfy compassionate
    competitive cool cozy crazy creamy creative creepy crunchy cuddly curious curly cute damp
    dark deep delicate delicious delightful dependable dirty disgusting dry dull dusty eager
    elderly elegant energetic enormous enthusiastic envious exciting expensive famous fancy fast
    fat fearful fierce filthy flexible fluffy foolish fresh friendly frightened funny furry fuzzy
    generous gentle giant gifted gigantic gloomy glowing gorgeous graceful grateful greedy grumpy
    hairy handsome happy harmless harsh healthy heavy helpful helpless honest huge humble hungry
    icy ignorant impatient important impressive incredible independent intelligent interesting
    itchy jealous jolly joyful juicy kind large lazy lively lonely loud lovely loving loyal lucky
    magical magnificent massive messy mighty mild mischievous miserable modern modest muddy
    mysterious nasty naughty neat nervous nice noisy nosy obedient ordinary pale peaceful
    persistent playful pointy polite poor popular powerful precious pretty proud quick quiet
    rainy rare reliable respectful restless rich ripe rough round rude rusty sad salty scary
    selfish shallow shiny shy silly skinny sleepy slimy slow small smart smelly smooth sneaky
    snowy soft sour sparkling sparkly special spooky steep sticky stinky strange strong stubborn
    stupid sturdy successful sunny sweet talented tall tasty terrible thick thin thirsty
    thoughtful tidy tiny tired tough troubled twisty ugly unhappy unique unusual useful valuable
    warm weak wealthy weird wet wide wild windy wise wobbly wonderful wooden wrinkly young yucky
    yummy"""
)
# A story often turns on one of these: "touched the hot oven. Ouch!"
_CAUSES = word_set("broken dangerous empty fragile hot rotten sharp slippery spicy")
# These follow the same grammar as the others in a list, but are never deleted from it.
OTHER_ADJECTIVES = _CAUSES | word_set("bad big fun good great light little long magic new old")
ALSO_NOUNS = word_set("brave calm cold dark deep elderly giant poor rich round sweet wild young")
SHADES = word_set("bright dark deep light pale")
FIXED_PHRASES = frozenset(
    tuple(phrase.split("_"))
    for phrase in word_set(
        "black_hole cold_feet fast_food fresh_air "
        "soft_drink sour_cream sweet_dreams sweet_potato sweet_tooth wild_west young_man "
        "deep_breath deep_breaths"
    )
)

# With no adjective left, these say nothing: "had a day", "in a voice".
NEEDS_ADJECTIVE = word_set(
    "afternoon amount attitude behavior choice color colors day days deal end ending evening "
    "experience feeling feelings job kind life look looks luck manner mind moment mood morning "
    "nature night number part parts people person place places self shape shapes side sight size "
    "smell sort spirit start state taste temper thing things time times tone voice way ways "
    "weather work world birthday dreams expression heart imagination personality sleep stare week "
    "welcome year"
)
# Everyone has these, so "a girl with hair" is odd, though "her hair" is not.
BODY_PARTS = word_set(
    "arm arms beak belly body ear ears eye eyes face feathers feet foot fur hair hand hands head "
    "leaves leg legs mouth neck nose paws petals skin tail teeth tooth tummy wing wings"
)
TIMES_OF_DAY = word_set("afternoon day evening morning night")
# Verbs that the dictionary also lists as nouns: in "the dark makes him cry" no noun follows.
MOSTLY_VERBS = word_set(
    "came come comes felt gave get gets give gives go goes going keep keeps left let lets made "
    "make makes need needs said saw say says take takes think thought want wants"
)
# After these an adjective can only belong to a noun, and the phrase is about particular things.
TAKES_OBJECTS = word_set("ate bought brought found had has picked saw sold wearing wore")
# A plural after one of these is a whole class: "stay away from the sour apples".
WARNINGS = word_set("afraid away beware careful scared")
# After one of these, an adjective says which: "another card with a yellow star".
SINGLES_OUT = word_set("another different other same second")
PLACE_PREPOSITIONS = word_set("across among in into of on onto through under with")

INTENSIFIERS = word_set("extremely incredibly really super truly very")
DEGREE_ADVERBS = word_set("absolutely completely extremely incredibly really totally truly")
SENTENCE_ADVERBS = word_set(
    "actually amazingly eventually finally fortunately gradually "
    "immediately instantly luckily suddenly surprisingly thankfully unexpectedly unfortunately"
)
MANNER_ADVERBS = word_set(
    """angrily anxiously beautifully boldly bravely brightly busily calmly carefully cautiously
    cheerfully closely clumsily confidently curiously desperately eagerly enthusiastically
    excitedly fiercely firmly frantically generously gently gladly gracefully gratefully greedily
    happily hastily hesitantly hungrily impatiently intently joyfully kindly lazily loudly
    lovingly merrily mischievously neatly nervously nicely noisily patiently peacefully playfully
    politely proudly quickly quietly rapidly reluctantly rudely sadly safely shyly silently
    sleepily slowly softly sternly successfully sweetly swiftly tenderly thoughtfully
    tightly timidly warmly wildly wisely"""
)
OPPOSITE_ADVERBS = {
    "loudly": ("quietly", "softly"),
    "quickly": ("slowly",),
    "quietly": ("loudly",),
    "slowly": ("fast", "quickly"),
    "softly": ("loudly",),
}
NEEDS_ADVERB = word_set(
    "act acted acting acts behave behaved behaves behaving did do does doing done dressed end "
    "ended ends live lived lives living think thinks thought treat treated treating treats"
)
# A modifier right after one of these belongs to it: "as quickly as", "too loudly".
GRADERS = word_set(
    "almost as bit how just least less little more most much pretty quite rather so that this too"
)
