"""The original top-k lexicon. Ties go to the word that the corpus used first."""

from collections import Counter

from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.census import Census, Contexts
from topk_assets.vocabulary.dictionary import inflections_of, lemmas_of
from topk_assets.vocabulary.english import PRONOUN_FORMS
from topk_assets.vocabulary.lexicon import Lexicon, chosen_lexicon
from topk_assets.vocabulary.original.words import CLITICS, NEVER_NAMES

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
        word = word.removesuffix(next(filter(word.endswith, CLITICS), ""))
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
