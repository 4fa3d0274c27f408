"""Articles, capitals and spaces, mended beside an edit and nowhere else."""

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.spelling import article_for, match_case
from topk_assets.vocabulary.edits import Change, Outcome


def mend_article_before_cut(story: EditedStory, before: int, after: int) -> None:
    words = story.words
    if words[before].low in grammar.ARTICLES and words[after].is_word and before not in story.edits:
        is_hidden, change = story.becomes_placeholder(after), story.settled.get(after)
        following = (change and change.text) or words[after].text
        set_article(story, before, "a" if is_hidden else article_for(following))


def mend_article_before_placeholder(story: EditedStory, at: int) -> None:
    """ "An" would give away how the hidden word starts."""
    following = at + 1 + (story.words[at + 1].text in grammar.QUOTES)
    if story.has_articles and story.becomes_placeholder(following):
        set_article(story, at, "a")


def mend_capital(story: EditedStory, before: int, after: int) -> None:
    """Runs last, because the word that takes the capital may have been mended or respelled."""
    had_capital = story.words[before + 1].text[0].isupper() and story.opens_sentence(before + 1)
    if not had_capital or story.becomes_placeholder(after):
        return
    change = story.change_of(after) or Change(Outcome.MENDED, "mend_capital")
    text = change.text or story.words[after].text
    if text[:1].islower():
        story.replace(after, after, change._replace(text=text[0].upper() + text[1:]))


def spell_out_ampersand(story: EditedStory, at: int) -> None:
    """ "Tom&Sue" needs two spaces as well."""
    change, words = story.words[at].change, story.words
    assert change
    if words[at - 1].text and story.touches_next(at - 1) and not change.key:
        change = change._replace(text=f" {change.text}")
    if words[at + 1].text and story.touches_next(at):
        change = change._replace(text=f"{change.text} ")
    story.replace(at, at, change)


def set_article(story: EditedStory, at: int, article: str) -> None:
    word = story.words[at]
    is_letter = word.text == "A" and not story.opens_sentence(at)
    if word.low != article and not is_letter:
        story.replace(
            at, at, Change(Outcome.MENDED, "mend_article", match_case(word.text, article))
        )
