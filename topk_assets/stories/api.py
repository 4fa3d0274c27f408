"""Rewrite, check or restore one text, exactly as a build would. `topk_assets` exports these."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

from topk_assets.engine.errors import TopkError
from topk_assets.engine.patterns import CLITIC, placeholder_pattern
from topk_assets.engine.texts import as_texts
from topk_assets.recipe import Cleaning, VocabularySpec
from topk_assets.stories.clean import normalize
from topk_assets.tokens.byte_level import END
from topk_assets.vocabulary.careful.spelling import (
    INFLECTIONS,
    analyze,
    article_for,
    match_case,
    split_clitic,
)
from topk_assets.vocabulary.check import Stray
from topk_assets.vocabulary.dictionary import inflections_of
from topk_assets.vocabulary.edits import PLACEHOLDERS
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rewriter import KEPT, VERDICTS, Rewriter, RewrittenBatch
from topk_assets.vocabulary.substitutes.choose import NAME_RULE
from topk_assets.vocabulary.substitutes.table import Tables, tables_for

_DEFAULT_MAX_UNK = VocabularySpec().max_unk
_KINDS = {outcome: outcome.name for outcome in PLACEHOLDERS}
_ENDING = "|".join(INFLECTIONS)
_PLACEHOLDER = re.compile(
    placeholder_pattern("[0-9]{1,9}") + rf"(?:(?:{_ENDING})?{CLITIC}?(?!\w))?"
)


@dataclass(frozen=True)
class Edit:
    """`original[start:end]`, which is `old`, became `new`."""

    start: int
    end: int
    old: str
    new: str
    rule: str


@dataclass(frozen=True)
class Rewrite:
    original: str  # the text given, cleaned
    text: str
    edits: tuple[Edit, ...]  # in order, without overlaps
    n_unk: int
    dropped: str | None  # the reason for which a build would drop the story
    passages: tuple["Rewrite", ...] = ()  # what a build would keep of it, unless it keeps stories


def rewrite(
    text: str,
    lexicon: Lexicon | str | Path,
    *,
    rules: str = "careful",
    max_unk: int | None = _DEFAULT_MAX_UNK,
    max_unk_share: float | None = None,
    placeholders: bool = True,
    delete: bool = True,
    keep_inflection: bool = False,
    symbols: str = "",
    exact_forms: bool = False,
    substitute: str | Path | Sequence[str | Path] | None = None,
    substitute_names: bool = False,
    keep: str = "stories",
    min_words: int | None = None,
) -> Rewrite:
    """Rewrite `text` as one story. The options are those of a recipe's `vocabulary`.

    >>> words = frozenset("a an he saw apple".split())
    >>> lexicon = Lexicon(name="tiny", lemmas=(), forms=words, names=frozenset())
    >>> rewrite("Suddenly, he saw a shiny apple.", lexicon).text
    'He saw an apple.'
    """
    options: dict[str, object] = {
        "rules": rules,
        "max_unk_share": max_unk_share,
        "placeholders": placeholders,
        "delete": delete,
        "keep_inflection": keep_inflection,
        "symbols": symbols,
        "substitute": substitute,
        "substitute_names": substitute_names,
        "keep": keep,
        "min_words": min_words,
    }
    if max_unk != _DEFAULT_MAX_UNK:  # the share replaces the default, and clashes with any other
        options["max_unk"] = max_unk
    rewriter = _rewriter(lexicon, exact_forms, **options)
    is_careful = rewriter.rules.spec.rules == "careful"
    try:
        original = normalize(as_texts([text]), Cleaning(markup=is_careful, mend=is_careful))
    except UnicodeEncodeError as error:
        raise TopkError(f"The text has a lone surrogate at character {error.start}.") from None
    return rewrite_with(rewriter, original[0].as_py())


def rewrite_with(rewriter: Rewriter, original: str) -> Rewrite:
    """`original` is cleaned already."""
    taken, masked = Counter[str](), original
    for found in _PLACEHOLDER.finditer(original if rewriter.rules.spec.rules == "careful" else ""):
        taken[found[1]] = max(taken[found[1]], int(found[2]))
    if taken:  # with an allowed symbol, which no rule touches
        masked = _PLACEHOLDER.sub(lambda found: "%" * len(found[0]), original)
    result = rewriter.rewrite(as_texts([masked]), keep_dropped=True)
    [story], edits = result.stories.to_pylist(), _edits_of(result, 0, taken)
    text, verdict = story["text"], VERDICTS[result.verdicts[0]]
    if taken:
        text, verdict = _apply(original, edits), "reserved_token"
    elif _apply(original, edits) != text:
        edits = _by_difference(original, text, edits)
    n_unk = story["n_unk"] + (original.count("<UNK_") if taken else 0)
    passages = []
    if rewriter.rules.spec.keep != "stories" and not taken:
        cut = rewriter.rewrite(as_texts([original]))
        verdict = VERDICTS[cut.verdicts[0]]
        for row, each in enumerate(cut.stories.to_pylist()):
            own = tuple(_edits_of(cut, row, taken))
            passages.append(Rewrite(each["original"], each["text"], own, each["n_unk"], None))
    dropped = None if verdict == KEPT else verdict
    return Rewrite(original, text, tuple(edits), n_unk, dropped, tuple(passages))


def check(
    text: str,
    lexicon: Lexicon | str | Path,
    *,
    rules: str = "careful",
    symbols: str = "",
    exact_forms: bool = False,
) -> list[Stray]:
    """Everything in `text` that is outside the vocabulary, in order. End tokens are allowed.

    >>> lexicon = Lexicon(name="tiny", lemmas=(), forms=frozenset({"he"}), names=frozenset())
    >>> check("He <UNK_1> fell.", lexicon)
    [Stray(kind='word', text='fell')]
    """
    strays_in = _rewriter(lexicon, exact_forms, rules=rules, symbols=symbols).strays_in
    return list(chain.from_iterable(map(strays_in, text.replace(END, " ").split())))


def _rewriter(lexicon: Lexicon | str | Path, exact_forms: bool, **options: object) -> Rewriter:
    words = (
        lexicon if isinstance(lexicon, Lexicon) else Lexicon.read(lexicon, exact_forms=exact_forms)
    )
    spec = VocabularySpec.from_settings(options, origin="The options")
    tables = tables_for(spec) if spec.own_tables else None  # only the user's files can change
    return _cached_rewriter(words.forms, words.names, words.symbols, spec, tables)


@lru_cache(maxsize=4)
def _cached_rewriter(
    forms: frozenset[str],
    names: frozenset[str],
    symbols: str,
    spec: VocabularySpec,
    tables: Tables | None,
) -> Rewriter:
    return Rewriter(
        Lexicon(name="", lemmas=(), forms=forms, names=names, symbols=symbols), spec, tables
    )


def _edits_of(result: RewrittenBatch, row: int, taken: Counter[str]) -> list[Edit]:
    """From columns and byte offsets to objects and character offsets."""
    raw, planned = result.prepared[row].as_py().encode(), result.edits
    edits: list[Edit] = []
    done = characters = 0
    columns = planned.starts, planned.ends, planned.change_ids, result.numbers
    for start, end, change_id, number in zip(
        *(each[planned.rows == row].tolist() for each in columns), strict=True
    ):
        change = planned.change(change_id)
        kind = _KINDS.get(change.outcome)
        placeholder = f"<{kind}_{taken.get(kind, 0) + number}>" if kind else ""
        characters += len(raw[done:start].decode())
        old = raw[max(start, done) : end].decode()
        edits.append(
            Edit(characters, characters + len(old), old, placeholder + change.text, change.rule)
        )
        done, characters = end, characters + len(old)
    return edits


def _apply(original: str, edits: list[Edit]) -> str:
    kept_from = [0, *(edit.end for edit in edits)]
    pieces = (
        original[start : edit.start] + edit.new
        for start, edit in zip(kept_from, edits, strict=False)
    )
    return "".join(pieces) + original[kept_from[-1] :]


def _by_difference(original: str, text: str, word_edits: list[Edit]) -> list[Edit]:
    """The original rules also change whole texts, so their edits are found by comparing."""
    before, after = (re.findall(r"<\w+>|\w+|\W", each) for each in (original, text))
    rule_of = {word: edit.rule for edit in word_edits for word in re.findall(r"\w+", edit.old)}
    edits, start = [], 0
    for kind, low, high, new_low, new_high in difflib.SequenceMatcher(
        None, before, after, autojunk=len(before) > 5000
    ).get_opcodes():
        old = "".join(before[low:high])
        if kind != "equal":
            rule = next((rule_of[word] for word in before[low:high] if word in rule_of), "tidy")
            edits.append(Edit(start, start + len(old), old, "".join(after[new_low:new_high]), rule))
        start += len(old)
    return edits


_HIDDEN = rf"(?P<placeholder>{placeholder_pattern()})(?P<ending>(?:{_ENDING})\b)?"
_RESTORABLE = re.compile(rf"(?P<article>\b(?:[Aa]n?) )?(?:{_HIDDEN}|\b(?P<name>[A-Z][a-z]+)\b)")
_OPENS_SENTENCE = re.compile(r"""(?:\A|[.!?]["']?\s|\n|[,:] ["'])["'(]?\Z""")
_TAGS = {
    "s": ("NNS", "VBZ"),
    "ed": ("VBD",),
    "ing": ("VBG",),
    "er": ("JJR", "RBR"),
    "est": ("JJS", "RBS"),
}


def restore(text: str, rewrite: Rewrite) -> str:
    """Put back the words and names that `rewrite` hid, in its text or in a continuation of that.

    >>> lexicon = Lexicon(name="", lemmas=(), forms=frozenset({"a", "an", "i"}), names=frozenset())
    >>> restore("A <UNK_2> <UNK_1>ed <UNK_3>.", rewrite("I find an otter.", lexicon))
    'An otter found <UNK_3>.'
    """
    after = 0
    rest = text.removeprefix(rewrite.text)
    if rest != text and not re.match(r"\w", rest):  # it goes on, and not with the last word
        text, after = rewrite.original + rest, len(rewrite.original)

    written: dict[tuple[str, str], str] = {}  # by placeholder and ending
    names: dict[str, str] = {}
    for edit in rewrite.edits:
        if found := re.match(_HIDDEN, edit.new):
            word = split_clitic(edit.old.strip())[0]
            is_word = found["placeholder"].startswith("<UNK")
            word = word.lower() if is_word and word.istitle() else word
            written.setdefault((found["placeholder"], found["ending"] or ""), word)
        elif edit.rule == NAME_RULE:
            names[split_clitic(edit.new)[0]] = split_clitic(edit.old)[0]

    def put_back(piece: re.Match[str]) -> str:
        if piece["name"]:
            word = names.get(piece["name"])
        else:
            word = _form(written, piece["placeholder"], piece["ending"] or "")
        if not word:
            return piece[0]
        if article := piece["article"]:
            return f"{match_case(article[0], article_for(word))} {word}"
        at = after + piece.start()
        opens = _OPENS_SENTENCE.search(text, max(at - 4, 0), at)
        return word[0].upper() + word[1:] if opens else word

    return text[:after] + _RESTORABLE.sub(put_back, text[after:])


def _form(written: dict[tuple[str, str], str], placeholder: str, ending: str) -> str | None:
    """The form as it was written with this ending, or else as the dictionary has it."""
    if (placeholder, ending) in written:
        return written[placeholder, ending]
    word = next((written[key] for key in written if key[0] == placeholder), None)
    if not word:
        return None
    lemma = analyze(word)[0]
    known = inflections_of(lemma)
    return next((known[tag][0] for tag in _TAGS.get(ending, ()) if tag in known), lemma + ending)
