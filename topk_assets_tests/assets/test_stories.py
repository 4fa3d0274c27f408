"""Cleaning, filters, text as people have it, substitutes and passages, in whole builds."""

import gzip
import json

import ftfy
import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from topk_assets import Lexicon, TopkError, check, rewrite
from topk_assets.assets.run import sweep_aside
from topk_assets.cli import app
from topk_assets.engine.store import verify
from topk_assets.sources.source import trace_story
from topk_assets.vocabulary.careful.spelling import analyze
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    failure,
    kept,
    read_json,
    recipe_for,
    rewritten,
    stamps,
    write_jsonl,
)

PLAIN = {"vocabulary": None, "tokenizer": {"vocab_size": 300}}
GERMAN = "Es war einmal ein kleiner Hund, der gern im Garten spielte."


def dropped(out):
    return {why: n for why, n in read_json(out / "stats.json")["dropped"].items() if n}


def test_each_step_is_counted(tmp_path):
    odd = [
        "It’s fine",
        GERMAN,
        "Hi",
        "long " * 2000,
        " ",
        "Two \t words\u00a0 here. \r\n\n\n\n\n Yes.",
    ]
    source = write_jsonl(tmp_path / "s.jsonl", [*odd, *STORIES, "Two words here.\n\n\nYes."])
    clean = {"min_chars": 5, "max_chars": 5000, "language": "en"}
    clean |= {"whitespace": True, "deduplicate": True}
    out = build(tmp_path / "out", source=source, clean=clean, val_frac=0, **PLAIN)
    assert kept(out)[:2] == ["It's fine", "Two words here.\n\n\nYes."]
    assert dropped(out) == dict.fromkeys(
        ["empty", "too_short", "too_long", "language", "duplicate"], 1
    )
    assert kept(out, column="id") == [0, *range(5, 176)]


def test_code_keeps_its_indentation_and_its_characters(tmp_path):
    code = "    if a &amp; b:\n\t\tprint('“x”',   1)"
    path = write_jsonl(tmp_path / "s.jsonl", [f"\n  \n{code}\n\n", *STORIES])
    source, clean = {"path": path, "code": True}, {"whitespace": True, "language": "de"}
    assert kept(build(tmp_path / "out", source=source, clean=clean, val_frac=0, **PLAIN))[0] == code


def test_filters_and_bad_rows_are_counted(tmp_path):
    lines = [json.dumps({"text": text, "score": n % 5}) for n, text in enumerate(STORIES)]
    (path := tmp_path / "s.jsonl.gz").write_bytes(
        gzip.compress("\n".join(["{oops", *lines]).encode())
    )
    source = {"path": str(path), "filters": {"column": "score", "min": 1}}
    assert "line 1" in failure(tmp_path / "out", source=source, **PLAIN)
    out = build(tmp_path / "out", source=source | {"skip_bad_rows": True}, **PLAIN)
    assert dropped(out) == {"filter_score": 34, "bad_row": 1}


def test_copies_change_nothing_but_the_counts(tmp_path):
    order = np.random.default_rng(0).integers(0, 20, 130)
    copied = write_jsonl(tmp_path / "s.jsonl", [*STORIES, *(STORIES[n] for n in order)])
    settings = {"source": copied, "clean": {"deduplicate": True}, "vocabulary": {"max_unk": None}}
    out = build(tmp_path / "out", **settings)
    plain = build(tmp_path / "plain", vocabulary={"max_unk": None})
    assert dropped(out)["duplicate"] == 130
    assert (kept(out), kept(out, column="id")) == (kept(plain), kept(plain, column="id"))

    good = digests(out)
    (out / "data/train-00004.parquet").unlink()  # all copies of the first shard's stories
    before = stamps(out)
    assert digests(build(out, workers=2, batch_size=7, **settings)) == good
    assert {name.split(".")[0][-5:] for name in rewritten(before, out)} == {"00004"}


def test_an_own_validation_split_shares_no_text_with_training(tmp_path):
    (source := tmp_path / "source").mkdir()
    write_jsonl(source / "train.jsonl", STORIES[:140])
    write_jsonl(source / "valid.jsonl", STORIES[130:])
    settings = {"source": {"path": str(source), "validation_split": "validation"}, **PLAIN}
    out = build(tmp_path / "out", **settings)
    assert (len(kept(out, "train")), len(kept(out, "validation"))) == (130, 40)
    build(out, clean={"deduplicate": True}, **settings)
    assert (len(kept(out, "train")), len(kept(out, "validation"))) == (130, 40)
    build(out, clean={"deduplicate": True, "decontaminate": False}, **settings)
    assert len(kept(out, "train")) == 140
    assert kept(out, "validation", "id") == list(range(10, 40))


def test_stories_rewritten_into_the_same_text_are_copies(tmp_path):
    twins = [f"The dog saw the {word}." for word in ("zebra", "yak", "emu", "gnu", "ibex")]
    source = write_jsonl(tmp_path / "s.jsonl", [*STORIES, *twins])
    out = build(tmp_path / "out", source=source, clean={"deduplicate": True}, val_frac=0.5)
    assert kept(out).count("The dog saw the <UNK_1>.") == 1


def test_the_cache_holds_only_the_current_source(tmp_path):
    out = build(tmp_path / "out", source=write_jsonl(tmp_path / "s.jsonl", STORIES), **PLAIN)
    [before] = out.glob(".topk/cache/decoded-rows/*")
    build(out, source=write_jsonl(tmp_path / "s.jsonl", STORIES[1:]), **PLAIN)
    [after] = out.glob(".topk/cache/decoded-rows/*")
    assert before != after
    pq.write_table(pq.read_table(out / "data/train-00000.parquet"), tmp_path / "t.parquet")
    assert not [
        *build(out, source=str(tmp_path / "t.parquet"), replace=True, **PLAIN).glob(
            ".topk/cache/decoded-rows/*"
        )
    ]


@pytest.mark.slow
def test_appending_with_more_workers_than_new_shards(tmp_path):
    (source := tmp_path / "source").mkdir()
    write_jsonl(source / "a.jsonl", STORIES[:100])
    settings = {"source": str(source), "clean": {"deduplicate": True}, **PLAIN}
    out = build(tmp_path / "out", **settings)
    write_jsonl(source / "b.jsonl", STORIES[90:])
    assert dropped(build(out, workers=3, **settings)) == {"duplicate": 10}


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


GERMAN_STORY = "Es war einmal ein kleiner Hund, der in einem Haus am Wald wohnte. Er war so froh."
SPANISH = "Había una vez un perro que no quería ir a la casa. Un día me vio y se fue al parque."


@pytest.mark.parametrize(
    ("text", "warns"), [(GERMAN_STORY, True), (SPANISH, True), (STORIES[0], False)]
)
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


PASSAGES = {"k": 150, "substitute": "broader", "keep": "passages", "min_words": 12, "max_unk": 1}


def show(*arguments):
    return CliRunner().invoke(app, ["show", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("more", [{}, {"clean": {"deduplicate": True}}, {"total_tokens": 4000}])
def test_passages_are_counted_and_stay_in_their_storys_split(tmp_path, more, capsys):
    source = write_jsonl(tmp_path / "a.jsonl", [*STORIES, STORIES[0] + " Zebras graze."])
    settings = {"source": source, "vocabulary": PASSAGES, "exports": "llmc", **more}
    out = build(tmp_path / "out", **settings)
    stats, ids = read_json(out / "stats.json"), {}
    for split in ("train", "validation"):
        ids[split] = kept(out, split, "id")
        assert (stats[split]["kept"], stats[split]["passages"]) == (
            len({*ids[split]}),
            len(ids[split]),
        )
    summary = "".join(capsys.readouterr())
    assert f"  train       {len(ids['train']):,} passages, " in summary
    for column, key, words in (
        ("starts_story", "passages_starting_late", "start in mid-story"),
        ("ends_story", "passages_ending_early", "stop before its end"),
    ):
        flags = kept(out, "train", column) + kept(out, "validation", column)
        assert 0 < stats[key] == flags.count(False) < len(flags)
        assert f"{stats[key] / len(flags):.0%} {words}" in summary
    assert not {*ids["train"]} & {*ids["validation"]} and max(kept(out, column="part")) > 0
    read = sum(stats[split]["source_stories"] - stats[split]["kept"] for split in ids)
    assert read == sum(stats["dropped"].values())
    for id, original in zip(ids["train"], kept(out, "train", "original"), strict=True):
        row = trace_story(out, id, "train", "a" if "total_tokens" in more else None)[1]
        assert original in ftfy.fix_text(STORIES[row % len(STORIES)]) + " Zebras graze."
    assert not check(" ".join(kept(out)), out / "lexicon.json") and verify(out)[1] == []
    assert digests(out) == digests(build(tmp_path / "again", workers=2, batch_size=7, **settings))


def test_an_edited_table_rebuilds_and_its_path_is_not_shared(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ["The hen saw the dog."] * 60 + ["The yak saw."])
    (table := tmp_path / "mine.csv").write_text("yak,hen\n")
    settings = {"source": source, "vocabulary": {"k": 4, "substitute": str(table)}, "val_frac": 0}
    out = build(tmp_path / "out", **settings)
    assert kept(out)[-1] == "The hen saw."
    table.write_text("yak,dog\n")
    assert kept(build(out, **settings))[-1] == "The dog saw."
    card = (out / "README.md").read_text()
    assert "./mine.csv" in card and str(tmp_path) not in card


def test_a_sweep_over_the_new_settings_agrees_with_builds(tmp_path):
    grid = {"k": 150, "max_unk": [1, 8], "substitute": ["none", "broader"]}
    as_judged = {"decontaminate": False}
    grid["keep"] = ["stories", "sentences"]
    rows = sweep_aside(recipe_for(tmp_path / "swept", sweep=grid, clean=as_judged))
    assert len(rows) == 8
    for row in (rows[1], rows[5], rows[6]):
        vocabulary = {key: row[key] for key in ("k", "max_unk", "substitute", "keep")}
        tiny = {"seq_len": 8, "num_shards": 1}
        out = build(tmp_path / "out", vocabulary=vocabulary, blocks=tiny, clean=as_judged)
        assert row["words"] == sum(kept(out, column="n_words"))
        assert row["placeholders"] == "".join(kept(out)).count("<")
        assert (row["rows"], row["dropped"]) == (
            len(kept(out)),
            read_json(out / "stats.json")["dropped"],
        )


def test_show_prints_edits_and_blame(tmp_path):
    texts = ["The hen saw the dog."] * 60
    texts += ["The yak saw the hen.", "The elk saw the gnu.", "The hen + \x1b[2J."]
    out = build(
        tmp_path / "out",
        source=write_jsonl(tmp_path / "a.jsonl", texts),
        vocabulary={"k": 4, "max_unk": 1},
        clean={"deduplicate": True, "repair": False},
        blocks={"seq_len": 4, "num_shards": 1},
        val_frac=0,
    )
    assert (
        "row 60 of a.jsonl (data/train-00001.parquet)\nThe [yak → <UNK_1>] saw" in show(out).stdout
    )
    assert "To blame: elk, gnu" in show(out, "--reason", "too_many_unk").stdout
    assert "\x1b" not in show(out, "--reason", "symbol").stdout
    [story] = json.loads(show(out, "--reason", "symbol", "--json").stdout)
    assert (story["id"], story["blame"]) == (62, ["\x1b", "+"])
    many = show(out, "--dropped", "-n", 100, "--json")
    assert len(json.loads(many.stdout)) == 32 and "61 were dropped" in many.stderr
    with pytest.raises(TopkError, match="Did you mean"):
        show(out, "--reason", "symbols")
    with pytest.raises(TopkError, match="`out` folder of a build"):
        show(tmp_path)
