"""The words that may be deleted, and the words that cannot do without them."""

from topk_assets.vocabulary.english import word_set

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
