"""`rules: original`: exactly the data of the research script, its faults included.

Names and other words become placeholders, and modifiers are cut. In the lexicon, a tie goes to the
word that the corpus used first. Changing any list or pattern here changes the data.
"""

import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from topk_assets.engine.patterns import CLITICS, placeholder_pattern
from topk_assets.engine.scan import JOINER, LETTER, SINGLE, SKIP, classify
from topk_assets.engine.texts import Array, Texts, change_where, matches
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.check import Stray
from topk_assets.vocabulary.dictionary import (
    PRONOUN_FORMS,
    SYMBOLS,
    inflections_of,
    lemmas_of,
    word_set,
)
from topk_assets.vocabulary.edits import Change, Outcome, SpanEdit
from topk_assets.vocabulary.lexicon import Census, Contexts, Lexicon, chosen_lexicon
from topk_assets.vocabulary.rules import Fate, Rules, Story, Word

ENDINGS = ("n't", *CLITICS)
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


OPENING, INSIDE = range(2)
SENTENCE_ENDS = ".!?:\n"
BEFORE_SENTENCE = " \t\"“”'("

CONTEXTS = Contexts(
    usual_move=(INSIDE, INSIDE),
    moves={
        **dict.fromkeys(BEFORE_SENTENCE, (OPENING, INSIDE)),
        **dict.fromkeys(SENTENCE_ENDS, (OPENING, OPENING)),
    },
)


def choose_lexicon(census: Census, spec: VocabularySpec, name: str) -> Lexicon:
    uses, names = _count_words(census)
    ranked = [word for word, _ in uses.most_common()]

    lemma_uses: Counter[str] = Counter()
    for word, count in uses.items():
        if word not in names:
            lemma_uses[max(_candidates(word), key=uses.__getitem__)] += count
    lemmas = tuple(lemma for lemma, _ in lemma_uses.most_common(spec.k))
    forms = frozenset(form for lemma in lemmas for form in _forms(lemma))

    # Equally frequent names are taken alphabetically, where the script's order is random.
    chosen = set(sorted(names, key=lambda word: (-uses[word], word))[: spec.n_names])
    covered = sum(uses[word] for word in forms | chosen)
    return chosen_lexicon(
        name,
        lemmas=lemmas,
        forms=forms,
        names=(word.capitalize() for word in chosen),
        left_out=(word for word in ranked if word not in forms and word not in names),
        k=spec.k,
        texts=census.texts,
        coverage=covered / max(uses.total() + census.rare_uses, 1),
        distinct_words=len(uses) + census.rare_words,
        detected_names=len(names),
    )


def _count_words(census: Census) -> tuple[Counter[str], set[str]]:
    """Uses of each lowercased word, and the words that are written like names."""
    uses: Counter[str] = Counter()
    capitals: Counter[str] = Counter()
    capitals_inside: Counter[str] = Counter()
    for token, counts in census.rows():
        word = token.lower()
        word = word.removesuffix(next(filter(word.endswith, ENDINGS), ""))
        if token.isascii() and word.isalpha():
            uses[word] += sum(counts)
            if token[0].isupper():
                capitals[word] += sum(counts)
                capitals_inside[word] += counts[INSIDE]
    names = {
        word
        for word, count in capitals.items()
        if uses[word] >= 3 and count >= 0.95 * uses[word] and capitals_inside[word] >= 0.3 * count
    }
    return uses, names - NEVER_NAMES


def _candidates(word: str) -> list[str]:
    entry = lemmas_of(word)
    parts = ("VERB", "AUX", "NOUN", "ADJ", "ADV", "PROPN")
    return [lemma for part in parts for lemma in entry.get(part, ())] or [word]


def _forms(lemma: str) -> set[str]:
    return {lemma, *PRONOUN_FORMS.get(lemma, ())}.union(*inflections_of(lemma).values())


_CUT_ADVERB = Change(Outcome.DELETED, "delete_adverb")
_CUT_ADJECTIVE = Change(Outcome.DELETED, "delete_adjective")
_CAPITALIZED = re.compile(r"[A-Z][a-z]+")


@dataclass(slots=True, eq=False)
class OriginalWord(Word):
    is_word: bool = False
    is_adverb: bool = False
    is_adjective: bool = False
    as_name: Change | None = None


class OriginalRules(Rules[OriginalWord]):
    contexts = CONTEXTS
    choose_lexicon = staticmethod(choose_lexicon)

    def __init__(self, lexicon: Lexicon, spec: VocabularySpec) -> None:
        super().__init__(lexicon, spec)
        self._unknown_names_in = lru_cache(100_000)(self._find_unknown_names)

    @staticmethod
    def character_classes() -> Array:
        return classify(SINGLE, (LETTER, string.ascii_letters), (JOINER, "'"), (SKIP, " \t"))

    def find_strays(self, chunk: str) -> list[Stray]:
        return list(find_strays(chunk, self.lexicon))

    def prepare(self, texts: Texts) -> Texts:
        return change_where(texts, matches(texts, MAY_NEED_CLEANING), clean)

    def judge(self, token: str) -> OriginalWord:
        if not (token.isascii() and token[:1].isalpha()):
            return OriginalWord(token)
        if not fault_of(token, self.lexicon):
            return OriginalWord(token, is_word=True)

        stem = stem_of(token)
        form, clitic = stem.lower(), token[len(stem) :]
        word = OriginalWord(token, Fate.REPLACE, is_word=True)
        if american := self._respell(form):
            cased = american[0].upper() + american[1:] if stem[0].isupper() else american
            word.change = Change(Outcome.RESPELLED, "respell", cased + clitic)
        else:
            lemma, parts = _look_up(form)
            word.change = Change(Outcome.UNK, "hide_word", clitic, lemma)
            word.is_adverb = parts <= {"ADV"} and form.endswith("ly") and form not in NEEDED_ADVERBS
            word.is_adjective = (
                "ADJ" in parts and "VERB" not in parts
                if parts
                else form.endswith(ADJECTIVE_ENDINGS)
            )
            word.fate = Fate.ASK if word.is_adverb or word.is_adjective else Fate.HIDE
        if token[0].isupper():
            word.fate, word.as_name = Fate.ASK, Change(Outcome.NAME, "hide_name", clitic, stem)
        return word

    def decide(self, story: Story[OriginalWord], asked: Sequence[int]) -> list[SpanEdit]:
        capitalized = {name.key for at in asked if (name := story.words[at].as_name)}
        names = self._find_names(str(story.raw, "utf-8"), capitalized) if capitalized else set()
        edits = []
        for at in asked:
            word, start = story.words[at], story.starts[at]
            assert word.change is not None
            if word.as_name and word.as_name.key in names:
                edits.append((start, start + len(word.text), word.as_name))
            elif word.is_adverb or (word.is_adjective and _modifies_noun(story, at)):
                edits.append(_cut(story, at))
            else:
                edits.append((start, start + len(word.text), word.change))
        return edits

    def polish(self, stories: pa.RecordBatch) -> pa.RecordBatch:
        texts = stories["text"]
        texts = change_where(texts, matches(texts, MAY_NEED_MENDING), mend)
        # A lexicon that allows "unk" lets the source's own placeholders through, and they count.
        distinct = np.array(stories["n_unk_distinct"])
        for row in np.flatnonzero(matches(stories["original"], "<")):
            distinct[row] = len(set(re.findall(r"<UNK_\d+>", texts[row].as_py())))
        columns = dict(zip(stories.column_names, stories.columns, strict=True))
        return pa.record_batch(columns | {"text": texts, "n_unk_distinct": distinct})

    def _respell(self, form: str) -> str | None:
        swapped = (form.replace(*pair) for pair in AMERICAN_LETTERS.items() if pair[0] in form)
        tries = (AMERICAN_WORDS.get(form), *swapped)
        return next((spelling for spelling in tries if spelling in self.lexicon.forms), None)

    def _find_names(self, text: str, candidates: set[str]) -> set[str]:
        """The candidates that stand capitalized inside a sentence at least once."""
        inside = {
            found[0]
            for found in _CAPITALIZED.finditer(text)
            if found[0] in candidates and _is_inside_sentence(text, found.start())
        }
        return inside and inside & set().union(*map(self._unknown_names_in, text.split()))

    def _find_unknown_names(self, chunk: str) -> frozenset[str]:
        strays = self.find_strays(chunk)
        return frozenset(stem_of(text).rstrip("'") for kind, text in strays if kind == "name")


@lru_cache(100_000)
def _look_up(form: str) -> tuple[str, frozenset[str]]:
    """A form's lemma and its possible parts of speech."""
    entry = lemmas_of(form)
    parts = [part for part in ("NOUN", "VERB", "ADJ", "ADV") if part in entry]
    return entry[parts[0]][0] if parts else form, frozenset(parts)


def _is_inside_sentence(text: str, at: int) -> bool:
    while at and text[at - 1] in BEFORE_SENTENCE:
        at -= 1
    return at > 0 and text[at - 1] not in SENTENCE_ENDS


def _one_space_after(story: Story[OriginalWord], at: int) -> bool:
    end = story.starts[at] + len(story.words[at].text)
    return story.starts[at + 1] == end + 1 and story.raw[end] == ord(" ")


def _modifies_noun(story: Story[OriginalWord], at: int) -> bool:
    following = story.words[at + 1]
    if not (following.is_word and _one_space_after(story, at)):
        return False
    noun = following.text.lower()
    if noun in ("one", "ones") or "NOUN" not in _look_up(stem_of(noun))[1]:
        return False
    before = at - 1
    while before > 0 and not story.words[before].is_word:
        before -= 1
    return story.words[before].text.lower() not in LINKING_VERBS


def _cut(story: Story[OriginalWord], at: int) -> SpanEdit:
    """Cut a word with one space beside it, and an adjective with its intensifier."""
    word, start = story.words[at], story.starts[at]
    end = start + len(word.text)
    if bytes(story.raw[end : end + 1]) == b" ":
        end += 1
    elif bytes(story.raw[start - 1 : start]) == b" ":
        start -= 1
    intensified = story.words[at - 1].text.lower() in INTENSIFIERS
    if word.is_adjective and intensified and _one_space_after(story, at - 1):
        start = story.starts[at - 1]
    return start, end, _CUT_ADVERB if word.is_adverb else _CUT_ADJECTIVE


# For RE2. Each finds at least the texts that its pass would change, so most texts skip the pass.
MAY_NEED_CLEANING = r"""[^A-Za-z0-9 \n.,;:!?'"()\-]| \n|\n\n\n"""
MAY_NEED_MENDING = r"(?i)\ba [aeiou]|\ban ([b-df-hj-np-tv-z]|uni|use|one)| [,.!?]"

_BROKEN_QUOTE = re.compile("â€[œ\x9d™˜”“]?|†")
_STRAY_SYMBOL = re.compile(rf"[^\w\s<>{re.escape(''.join(sorted(SYMBOLS)))}]")
_BLANK_LINES = re.compile(r"\n\n\n+")
_TRAILING_SPACE = re.compile(r"(?<![ \t])[ \t]+\n")
_ARTICLE_AND_WORD = re.compile(r"\b([aA])n? ([A-Za-z]+)")
_SPACE_BEFORE_MARK = re.compile(r"(?<=\w) (?=[,.!?])")


def clean(text: str) -> str:
    """Mend broken quotation marks, delete other symbols, and tidy line ends.

    >>> clean("â€œ2 + 2,† it`s said")
    '"2  2," it\\'s said'
    """
    text = _BROKEN_QUOTE.sub('"', text).replace("`", "'").replace("´", "'")
    text = _BLANK_LINES.sub("\n\n", _STRAY_SYMBOL.sub("", text))
    return _TRAILING_SPACE.sub("\n", text)


def mend(text: str) -> str:
    """Fit every article to the first letter of the next word, and close up punctuation.

    >>> mend("a apple for an hour .")
    'an apple for a hour.'
    """
    return _SPACE_BEFORE_MARK.sub("", _ARTICLE_AND_WORD.sub(_fit_article, text))


def _fit_article(found: re.Match[str]) -> str:
    article, word = found.groups()
    takes_an = word[0] in "aeiouAEIOU" and word[:3].lower() not in ("uni", "use", "one")
    return f"{article}n {word}" if takes_an else f"{article} {word}"


_PART = r"[A-Za-z]+(?:['’][A-Za-z]+)*"
_PLACEHOLDER = placeholder_pattern(r"\d+")
_PIECE = re.compile(
    rf"""  {_PLACEHOLDER} (?:['’]s\b)?
         | (?P<ordinal>\d+) (?:st|nd|rd|th|s)\b
         | (?P<number>\d+ (?:,\d{{3}})* (?:\.\d+)?)
         | (?P<word>{_PART} (?:-{_PART})* ['’]?)
         | (?P<symbol>\S)""",
    re.VERBOSE,
)
_SMALL_NUMBER = re.compile(r"\d{1,4}(\.\d{1,2})?")


def stem_of(word: str) -> str:
    """The word without its clitic, as far as these rules get it right.

    >>> [stem_of(word) for word in ("dog's", "dogs'", "won't", "can't", "Won't", "DON'T")]
    ['dog', 'dogs', 'will', 'ca', 'Woill', "DON'T"]
    """
    word = word.replace("’", "'")
    match word.lower():
        case "won't":
            return f"{word[:2]}ill" if word[0] == "W" else "will"
        case "can't" | "shan't":
            return word[:-3]
    if word.endswith("s'"):
        return word[:-1]
    clitic = next((c for c in ENDINGS if word.endswith(c) and word != c), "")
    return word.removesuffix(clitic)


def find_strays(text: str, lexicon: Lexicon) -> Iterator[Stray]:
    for piece in _PIECE.finditer(text):
        match piece.lastgroup:
            case "ordinal" | "number" if not _SMALL_NUMBER.fullmatch(piece[piece.lastgroup]):
                yield Stray("number", piece[0])
            case "symbol" if piece[0] not in SYMBOLS:
                yield Stray("symbol", piece[0])
            case "word":
                for part in piece[0].split("-"):
                    if kind := fault_of(part, lexicon):
                        yield Stray(kind, part)


def fault_of(word: str, lexicon: Lexicon) -> str | None:
    """Why a word without hyphens is not allowed, if it is not."""
    if not (word.islower() or word.isupper() or word == word.capitalize()):
        return "case"
    stem = stem_of(word)
    if not lexicon.names.isdisjoint((word, word.rstrip("'’"), stem)):
        return None
    form = stem.lower().removesuffix("'")
    if form.isalpha() and form in lexicon.forms:
        return None
    return "name" if word[0].isupper() else "word"
