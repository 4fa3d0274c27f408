"""Articles, capitals and spaces, mended beside an edit and nowhere else."""

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.spelling import article_for, match_case
from topk_assets.vocabulary.edits import Change, Outcome


def mend_article_before_cut(draft: EditedStory, before: int, after: int) -> None:
    words = draft.words
    if words[before].low in grammar.ARTICLES and words[after].is_word and before not in draft.edits:
        is_hidden, change = draft.becomes_placeholder(after), draft.settled.get(after)
        following = (change and change.text) or words[after].text
        set_article(draft, before, "a" if is_hidden else article_for(following))


def mend_article_before_placeholder(draft: EditedStory, at: int) -> None:
    """ "An" would give away how the hidden word starts."""
    following = at + 1 + (draft.words[at + 1].text in grammar.QUOTES)
    if draft.has_articles and draft.becomes_placeholder(following):
        set_article(draft, at, "a")


def mend_capital(draft: EditedStory, before: int, after: int) -> None:
    """Runs last, because the word that takes the capital may have been mended or respelled."""
    had_capital = draft.words[before + 1].text[0].isupper() and draft.opens_sentence(before + 1)
    if not had_capital or draft.becomes_placeholder(after):
        return
    change = draft.change_of(after) or Change(Outcome.MENDED, "mend_capital")
    text = change.text or draft.words[after].text
    if text[:1].islower():
        draft.replace(after, after, change._replace(text=text[0].upper() + text[1:]))


def spell_out_ampersand(draft: EditedStory, at: int) -> None:
    """ "Tom&Sue" needs two spaces as well."""
    change, words = draft.words[at].change, draft.words
    assert change
    if words[at - 1].text and draft.touches_next(at - 1) and not change.key:
        change = change._replace(text=f" {change.text}")
    if words[at + 1].text and draft.touches_next(at):
        change = change._replace(text=f"{change.text} ")
    draft.replace(at, at, change)


def set_article(draft: EditedStory, at: int, article: str) -> None:
    word = draft.words[at]
    is_letter = word.text == "A" and not draft.opens_sentence(at)
    if word.low != article and not is_letter:
        draft.replace(
            at, at, Change(Outcome.MENDED, "mend_article", match_case(word.text, article))
        )
