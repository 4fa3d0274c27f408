"""The word lists of the original rules. Changing one changes the data."""

from topk_assets.vocabulary.english import word_set

CLITICS = ("n't", "'s", "'re", "'ve", "'ll", "'d", "'m")
NEVER_NAMES = word_set(
    "bye dr goodbye hello hey hi i miss mr mrs ms oh ok okay oops ouch please sir sorry thanks "
    "tv wow yay yes"
)
INTENSIFIERS = word_set("extremely quite really so super too very")
LINKING_VERBS = word_set(
    "am are be became become been being feel feeling feels felt get gets got is look looked "
    "looks seem seemed seems stay stayed stays turn turned was were"
)
NEEDED_ADVERBS = word_set(
    "barely early hardly likely merely mostly nearly only partly rarely scarcely seldom unlikely"
)
ADJECTIVE_ENDINGS = ("y", "ful", "ous", "ish", "less", "ive", "able", "ible")
AMERICAN_WORDS = {
    "aeroplane": "airplane",
    "biscuit": "cookie",
    "grey": "gray",
    "jumper": "sweater",
    "mum": "mom",
    "mummy": "mommy",
    "pyjamas": "pajamas",
    "tyre": "tire",
}
# Tried in this order, anywhere in a word.
AMERICAN_LETTERS = {
    "our": "or",
    "ise": "ize",
    "ised": "ized",
    "ising": "izing",
    "tre": "ter",
    "yse": "yze",
    "ll": "l",
}
