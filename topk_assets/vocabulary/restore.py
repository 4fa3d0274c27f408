"""From placeholders and borrowed names back to the words that they stand for."""

import re
from collections.abc import Iterable

from topk_assets.vocabulary.careful.spelling import analyze, article_for, match_case, split_clitic
from topk_assets.vocabulary.dictionary import inflections_of
from topk_assets.vocabulary.substitutes.choose import RULE as NAME_RULE

_PLACEHOLDER = r"(?P<placeholder><(?:UNK|NAME|NUM)_\d+>)(?P<ending>(?:s|ed|ing|er|est)\b)?"
_PIECE = re.compile(rf"(?P<article>\b(?:[Aa]n?) )?(?:{_PLACEHOLDER}|\b(?P<name>[A-Z][a-z]+)\b)")
_OPENS_SENTENCE = re.compile(r"""(?:\A|[.!?]["']?\s|\n|[,:] ["'])["'(]?\Z""")
_TAGS = {
    "s": ("NNS", "VBZ"),
    "ed": ("VBD",),
    "ing": ("VBG",),
    "er": ("JJR", "RBR"),
    "est": ("JJS", "RBS"),
}


def restore_words(text: str, edits: Iterable[tuple[str, str, str]], *, after: int = 0) -> str:
    """Each edit is what was written, what it became, and the rule. What they lack stays."""
    written, names = dict[tuple[str, str], str](), dict[str, str]()
    for old, new, rule in edits:
        if found := re.match(_PLACEHOLDER, new):
            word = split_clitic(old.strip())[0]
            is_word = found["placeholder"].startswith("<UNK")
            word = word.lower() if is_word and word.istitle() else word
            written.setdefault((found["placeholder"], found["ending"] or ""), word)
        elif rule == NAME_RULE:
            names[split_clitic(new)[0]] = split_clitic(old)[0]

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

    return text[:after] + _PIECE.sub(put_back, text[after:])


def _form(written: dict[tuple[str, str], str], placeholder: str, ending: str) -> str | None:
    """The form as it was written with this ending, or else as the dictionary has it."""
    if (placeholder, ending) in written:
        return written[placeholder, ending]
    if not (word := next((written[key] for key in written if key[0] == placeholder), None)):
        return None
    lemma = analyze(word)[0]
    known = inflections_of(lemma)
    return next((known[tag][0] for tag in _TAGS.get(ending, ()) if tag in known), lemma + ending)
