"""Text as people have it: markup, symbols, other languages, and advice when nothing is kept."""

import pytest

from topk_assets import Lexicon, check, rewrite
from topk_assets.vocabulary.careful.spelling import analyze
from topk_assets_tests.helpers import STORIES, build, failure, kept, read_json, write_jsonl

TINY = {"blocks": {"seq_len": 4, "num_shards": 1}, "val_frac": 0}


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({}, "A hen sat."),
        ({"vocabulary": None}, "A **hen** sat."),
        ({"vocabulary": None, "clean": {"markup": True}}, "A hen sat."),
    ],
)
def test_markup_is_removed_under_the_careful_rules_or_on_request(tmp_path, settings, text):
    source = write_jsonl(tmp_path / "a.jsonl", ["A **hen** sat.<|endoftext|>"] * 3)
    assert kept(build(tmp_path / "out", source=source, **TINY, **settings)) == [text] * 3


@pytest.mark.parametrize("more", [{}, {"clean": {"deduplicate": True}}, {"total_tokens": 999}])
def test_the_summary_names_the_symbols_that_dropped_most(tmp_path, capsys, more):
    texts = ["A hen sat and sat.", "A hen + a hen + me.", "A + hen = me.", "A hen 🐔 + me."]
    build(tmp_path / "out", source=write_jsonl(tmp_path / "a.jsonl", texts), **TINY, **more)
    assert "dropped most: + (3), = (1), 🐔 (1)" in capsys.readouterr().out


def test_allowed_symbols_stay_and_travel_with_the_lexicon(tmp_path):
    texts = ["Hens&dogs ran and sat.", "It is #1_ <3", "It is <UNK_1>."]
    source = write_jsonl(tmp_path / "a.jsonl", texts)
    out = build(tmp_path / "out", source=source, vocabulary={"symbols": "# _<>"}, **TINY)
    assert kept(out) == ["Hens and dogs ran and sat.", "It is #1_ <3"]
    assert read_json(out / "stats.json")["dropped"]["reserved_token"] == 1
    assert check("It is #1 +", out / "lexicon.json") == [("symbol", "+")]
    assert rewrite("Hens & dogs", out / "lexicon.json", symbols="&").text == "Hens & dogs"


@pytest.mark.parametrize(
    ("text", "settings", "advice"),
    [
        ("A hen = a bird.", {}, "= (9). Allow them with `vocabulary.symbols`"),
        ("A hen sat.", {"clean": {"min_chars": 20}, "vocabulary": None}, "Lower `clean.min_chars`"),
        ("A hen sat.", {"val_frac": 0.999, "vocabulary": None}, "9 went to validation.\nLower"),
        ("A hen sat.", {"vocabulary": {"k": 1, "max_unk": 0}}, "Raise vocabulary.k"),
    ],
)
def test_advice_is_about_the_commonest_reason(tmp_path, text, settings, advice):
    source = write_jsonl(tmp_path / "a.jsonl", [text] * 9 + [""])
    message = failure(tmp_path / "out", source=source, **TINY | settings)
    assert advice in message and "Of 10 rows" in message
    assert ("--k" in message) == ("vocabulary.k" in advice)


def test_one_lemma_takes_one_slot(tmp_path):
    texts = ["We fulfill it. He fulfills it. No one spoke. We speak. The two drove. We drive."]
    out = build(tmp_path / "out", source=write_jsonl(tmp_path / "a.jsonl", texts), **TINY)
    lexicon = Lexicon.read(out / "lexicon.json")
    assert {"fulfill", "speak", "drive"} <= {*lexicon.lemmas}
    assert not {"fulfil", "spoke", "drove"} & {*lexicon.lemmas} and check("fulfil", lexicon)
    forms = ("instal", "installs", "drove", "spoke", "rose")
    assert [analyze(form)[0] for form in forms] == ["install", "install", "drive", "speak", "rose"]


GERMAN = "Es war einmal ein kleiner Hund, der in einem Haus am Wald wohnte. Er war so froh."
SPANISH = "Había una vez un perro que no quería ir a la casa. Un día me vio y se fue al parque."


@pytest.mark.parametrize(("text", "warns"), [(GERMAN, True), (SPANISH, True), (STORIES[0], False)])
def test_another_language_gets_a_warning_in_every_summary(tmp_path, capsys, text, warns):
    source = write_jsonl(tmp_path / "a.jsonl", [text] * 3)
    for _ in range(2):
        build(tmp_path / "out", source=source, **TINY)
        assert ("--no-vocabulary" in "".join(capsys.readouterr())) == warns


def test_a_word_list_can_be_exact_in_a_build_and_outside_one(tmp_path):
    (words := tmp_path / "words.txt").write_text("the\ndog\nrun\n")
    source = write_jsonl(tmp_path / "a.jsonl", ["The dog ran. The dogs run."] * 2)
    exact = {"lexicon": str(words), "exact_forms": True}
    out = build(tmp_path / "out", source=source, vocabulary=exact, **TINY)
    assert kept(out)[0] == "The dog <UNK_1>. The <UNK_2> run."
    assert rewrite("The dog ran. The dogs run.", words, exact_forms=True).text == kept(out)[0]
    assert not check("The dogs ran.", words)


def test_rewrite_keeps_placeholders_and_numbers_new_ones_after_them(tmp_path):
    (words := tmp_path / "words.txt").write_text("a see and")
    story = rewrite("<NAME_1>'s <UNK_2>s saw an otter and Zork.", words)
    assert story.text == "<NAME_1>'s <UNK_2>s saw a <UNK_3> and <NAME_2>."
    assert story.n_unk == 2 and rewrite(story.text, words).text == story.text


@pytest.mark.parametrize("separator", ["blank_lines", "lines", "files"])
def test_a_gutenberg_book_loses_its_header_and_licence(tmp_path, separator):
    mark = "*** {} OF THE PROJECT GUTENBERG EBOOK HENS ***"
    parts = ["Title: Hens", mark.format("START"), "A _hen_ sat on it.", mark.format("END"), "Terms"]
    (book := tmp_path / "book.txt").write_text("\r\n\r\n".join(parts))
    source = {"path": str(book), "separator": separator}
    assert kept(build(tmp_path / "out", source=source, **TINY)) == ["A hen sat on it."]
    assert "Terms" in kept(build(tmp_path / "all", source=source, vocabulary=None, **TINY))[-1]
