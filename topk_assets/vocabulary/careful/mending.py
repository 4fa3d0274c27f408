"""Articles and capitals, mended beside an edit and nowhere else."""

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.draft import Draft
from topk_assets.vocabulary.careful.spelling import article_for, match_case
from topk_assets.vocabulary.edits import Change, Outcome


def mend_after_cut(draft: Draft, before: int, after: int) -> None:
    words = draft.words
    is_hidden = draft.becomes_placeholder(after)
    if words[before].low in grammar.ARTICLES and words[after].is_word:
        _set_article(draft, before, "a" if is_hidden else article_for(words[after].text))
    elif words[before + 1].text[0].isupper() and words[after].text[:1].islower() and not is_hidden:
        capitalized = words[after].text[0].upper() + words[after].text[1:]
        draft.replace(after, after, Change(Outcome.MENDED, "mend_capital", capitalized))


def mend_article(draft: Draft, at: int) -> None:
    """ "An" would give away how the hidden word starts."""
    following = at + 1 + (draft.words[at + 1].text in grammar.QUOTES)
    if draft.becomes_placeholder(following):
        _set_article(draft, at, "a")


def _set_article(draft: Draft, at: int, article: str) -> None:
    word = draft.words[at]
    if word.low != article and word.change is None:
        draft.replace(
            at, at, Change(Outcome.MENDED, "mend_article", match_case(word.text, article))
        )
