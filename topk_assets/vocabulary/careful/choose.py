"""The careful lexicon: k true lemmas, with only the forms that the corpus uses.

Each form counts toward one lemma. A form with several (saw, left, ground) is a noun if it often
follows a determiner, and else goes to the lemma whose other forms the corpus uses most.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary import word_list
from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.spelling import (
    americanize,
    candidates_of,
    form_of,
    forms_of,
    readings_of,
    regular_stems,
    spellings_of,
    split_clitic,
    with_ize,
)
from topk_assets.vocabulary.lexicon import Census, Contexts, Lexicon, chosen_lexicon
from topk_assets.vocabulary.substitutes.table import first_names

OPENING, INSIDE, AFTER_DETERMINER, AFTER_TITLE, AFTER_QUOTE = range(5)

# A verb follows the other determiners as readily as a noun: "no one spoke", "the two drove".
_NOUN_CUES = english.ARTICLES | {"the"} | english.POSSESSIVES - {"her"}
_CLOSED_CLASS = english.FUNCTION_WORDS - {"home", "right", "please"}
_COMMON_SHARE = 1 / 10_000  # of all words
_NOUN_SHARE = 0.3
_NEVER_NOUNS = ("best", "better", "more", "most", "worse", "worst")


CONTEXTS = Contexts(
    usual_move=(INSIDE,) * 5,
    moves={
        **dict.fromkeys(_NOUN_CUES, (AFTER_DETERMINER,) * 5),
        **dict.fromkeys(english.TITLES, (AFTER_TITLE,) * 5),
        **dict.fromkeys(english.SENTENCE_ENDS, (OPENING,) * 5),
        **dict.fromkeys(english.QUOTES, (AFTER_QUOTE,) * 5),
        ".": (OPENING, OPENING, OPENING, INSIDE, OPENING),
    },
)


@dataclass
class _Usage:
    """Counts by lowercase form. The capitalized uses of a name are in `names` alone."""

    uses: Counter[str] = field(default_factory=Counter)
    after_determiner: Counter[str] = field(default_factory=Counter)
    names: Counter[str] = field(default_factory=Counter)  # as they are written
    beings: set[str] = field(default_factory=set)  # a place or a language seldom opens a sentence


def choose_lexicon(
    census: Census, spec: VocabularySpec, name: str, listed: Sequence[str] | None = None
) -> Lexicon:
    """The top k lemmas, or those of a word list."""
    usage = _count(census)
    excluded = {word.lower() for word in spec.exclude}
    if listed:
        words = *listed, *spec.include
        allowed = word_list.forms_by_lemma(words, exact=spec.exact_forms, exclude=excluded)
        uses = Counter({lemma: sum(usage.uses[f] for f in allowed[lemma]) for lemma in allowed})
        return _with_names(_rank(uses), set().union(*allowed.values()), usage, census, spec, name)
    forms_by_lemma: dict[str, set[str]] = defaultdict(set)
    for form in usage.uses.keys() - english.FRAGMENTS - excluded:
        forms_by_lemma[_settle(form, usage)].add(form)
    wanted = {form_of(word) for word in spec.include}
    for word in wanted:
        forms_by_lemma[_lemma_of_listed(word, usage)].add(word)
    for word in spec.include:
        lemma = _lemma_of_listed(form_of(word), usage)
        if lemma in excluded:
            raise TopkError(
                f"`include` has {word!r}, but `exclude` has its lemma {lemma!r}. Remove one."
            )
    weight = Counter(
        {lemma: sum(usage.uses[f] for f in forms) for lemma, forms in forms_by_lemma.items()}
    )

    forced = {_lemma_of_listed(word, usage) for word in wanted} - excluded
    ranked = [lemma for lemma in _rank(weight) if lemma not in excluded]
    if spec.function_words:
        least = _COMMON_SHARE * weight.total()
        ranked.sort(key=lambda lemma: not (lemma in _CLOSED_CLASS and weight[lemma] >= least))
    if len(forced) > spec.k:
        raise TopkError(f"`include` has {len(forced)} lemmas, but k is {spec.k}. Raise k.")
    forced.update([lemma for lemma in ranked if lemma not in forced][: spec.k - len(forced)])
    lemmas = [lemma for lemma in ranked if lemma in forced]
    forms = set(lemmas).union(*(forms_by_lemma[lemma] for lemma in lemmas))
    if "a" in forms:
        forms.add("an")  # a deletion may call for it
    return _with_names(lemmas, forms - excluded, usage, census, spec, name)


def _with_names(
    lemmas: list[str],
    forms: set[str],
    usage: _Usage,
    census: Census,
    spec: VocabularySpec,
    name: str,
) -> Lexicon:
    excluded = {word.lower() for word in spec.exclude}
    ranked = sorted(_rank(usage.names), key=lambda each: each not in usage.beings)
    names = [each for each in ranked if each.lower() not in excluded][: spec.most_names]
    covered = sum(usage.uses[form] for form in forms) + sum(usage.names[each] for each in names)
    return chosen_lexicon(
        name,
        lemmas=lemmas,
        forms=forms,
        names=names,
        left_out=(form for form in _rank(usage.uses) if form not in forms),
        k=len(lemmas) if spec.has_word_list else spec.k,
        texts=census.texts,
        coverage=covered / max(usage.uses.total() + usage.names.total() + census.rare_uses, 1),
        distinct_words=len(usage.uses.keys() | {each.lower() for each in usage.names})
        + census.rare_words,
        detected_names=len(usage.names),
    )


def _rank(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda word: (-counts[word], word))


def _count(census: Census) -> _Usage:
    usage = _Usage()
    capitalized: dict[str, Counter[str]] = defaultdict(Counter)
    opening, quoted = Counter[str](), Counter[str]()
    for token, counts in census.rows():
        if not token[0].isalpha() or any(map(str.isdigit, token)):
            continue
        form, total = americanize(form_of(token)), sum(counts)
        usage.uses[form] += total
        usage.after_determiner[form] += counts[AFTER_DETERMINER]
        if token[0].isupper() and not (stem := split_clitic(token)[0]).isupper():
            capitalized[form][stem] += total
            opening[form] += counts[OPENING]
            quoted[form] += counts[AFTER_QUOTE]

    for form, spellings in capitalized.items():
        total = spellings.total()
        is_closed = form in english.NEVER_NAMES or form in english.FUNCTION_WORDS
        if is_closed or total < max(3, 0.8 * usage.uses[form]):
            continue
        name, inside = _rank(spellings)[0], total - opening[form] - quoted[form]
        # "Suddenly" and "Woof" open sentences too: one is in the dictionary, the other in quotes.
        is_unheard = not candidates_of(form) and total == usage.uses[form] > 2 * quoted[form]
        if inside >= 0.3 * total or name in first_names() or is_unheard:
            usage.names[name] = total
            usage.uses[form] -= total
            if name in first_names() or inside < 0.9 * total:
                usage.beings.add(name)
    for form in list(usage.uses):
        if usage.uses[with_ize(form)] > usage.uses[form]:
            usage.uses[with_ize(form)] += usage.uses.pop(form)
    usage.uses = +usage.uses
    return usage


def _settle(form: str, usage: _Usage) -> str:
    """The one lemma that this form counts toward."""
    candidates = candidates_of(form)
    if not candidates:
        stems = (stem for stem in regular_stems(form) if usage.uses[stem])
        return next((stem for stem in stems if candidates_of(stem) <= {stem}), form)
    if len(candidates) == 1:
        return _usual_spelling(candidates.pop(), usage)
    is_noun = usage.after_determiner[form] >= max(_NOUN_SHARE * usage.uses[form], 1)
    if form.endswith("ing"):  # "buildings" shows a noun; "the living room" does not
        is_noun = is_noun and usage.uses[form + "s"] > 0
    if is_noun and form not in _NEVER_NOUNS:
        candidates = set(readings_of(form).get("NOUN", candidates))
    elif form.endswith("ing"):
        candidates = set(readings_of(form).get("VERB", candidates))

    def evidence(lemma: str) -> int:
        return sum(usage.uses[other] for other in forms_of(lemma) if other != form)

    return _usual_spelling(min(candidates, key=lambda lemma: (-evidence(lemma), lemma)), usage)


def _lemma_of_listed(word: str, usage: _Usage) -> str:
    """Whoever lists "saw" is not asking for "see", but whoever lists "cats" means "cat"."""
    word = americanize(word)  # as the corpus was counted
    return _usual_spelling(word, usage) if word in candidates_of(word) else _settle(word, usage)


def _usual_spelling(lemma: str, usage: _Usage) -> str:
    return max(spellings_of(lemma), key=lambda spelling: usage.uses[spelling])
