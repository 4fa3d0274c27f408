"""Recipes without a vocabulary, and with a tokenizer that is given."""

import ftfy
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from topk_assets.definitions.project import definitions_for
from topk_assets.engine.store import verify
from topk_assets_tests.helpers import (
    SAMPLE,
    STORIES,
    build,
    digests,
    failure,
    kept,
    read_json,
    recipe_for,
    run,
    write_jsonl,
)


def validation_of(out):
    """The validation stories, and the start of their stream."""
    texts = pq.read_table(sorted(out.glob("data/validation-*")))["text"].to_pylist()
    blocks = pq.read_table(out / "blocks128/validation-00000-of-00001.parquet")["input_ids"]
    return texts, blocks.combine_chunks().flatten().to_pylist()


def word_tokenizer(path, filler=0):
    """Of a kind that gigatoken does not run, with settings that must not reach the blocks."""
    words = ["[UNK]", "[END]", *(f"filler{n}" for n in range(filler)), "the", "dog"]
    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[END] $A", None, [("[END]", 1)])
    tokenizer.add_special_tokens(["[END]"])
    tokenizer.enable_truncation(5)
    tokenizer.save(str(path))
    tokenizer.no_truncation()
    return tokenizer


def test_every_word_is_kept(tmp_path):
    stories = [*STORIES, "", "2 + 2 = 4", "a <|endoftext|> b <UNK_1>"]
    out = build(
        tmp_path / "out", vocabulary=None, source=write_jsonl(tmp_path / "s.jsonl", stories)
    )
    rows = pq.read_table(out / "data").sort_by("id")
    assert rows["text"].to_pylist() == [ftfy.fix_text(text).strip() for text in stories if text]
    assert read_json(out / "stats.json")["dropped"]["empty"] == 1
    assert len(read_json(out / "tokenizer/tokenizer.json")["added_tokens"]) == 2  # end and pad
    assert not (out / "lexicon.json").exists() and verify(out)[1] == []
    graph = definitions_for(lambda: [recipe_for(out, vocabulary=None)]).resolve_asset_graph()
    assert "lexicon" not in {key.to_user_string() for key in graph.get_all_asset_keys()}


def test_removing_the_vocabulary_leaves_nothing_of_it(tmp_path):
    out = build(build(tmp_path / "out"), vocabulary=None)
    assert digests(out) == digests(build(tmp_path / "fresh", vocabulary=None))


@pytest.mark.parametrize(("filler", "dtype"), [(0, "uint16"), (70_000, "uint32")])
def test_a_given_tokenizer_gives_its_own_ids(tmp_path, caplog, filler, dtype):
    judge = word_tokenizer(tmp_path / "words.json", filler)
    given = {"path": str(tmp_path / "words.json"), "eos_token": "[END]"}
    out = build(tmp_path / "out", vocabulary=None, tokenizer=given)
    texts, ids = validation_of(out)
    stream = [n for text in texts for n in (*judge.encode(text, add_special_tokens=False).ids, 1)]
    assert ids == stream[: len(ids)] and max(ids) >= 2 + filler
    meta = read_json(out / "blocks128/meta.json")
    assert (meta["dtype"], meta["eos_token_id"], meta["k"]) == (dtype, 1, None)
    assert "Encoding will be slow" in caplog.text


def test_a_builds_own_tokenizer_gives_the_same_blocks(project):
    first = build(project / "first", vocabulary={"rules": "original"})
    second = build(project / "again", vocabulary={"rules": "original"}, tokenizer="first/tokenizer")
    assert validation_of(first) == validation_of(second)
    flags = ["--source", SAMPLE, "--no-vocabulary", "--tokenizer", first / "tokenizer"]
    assert "kept 170 of 170" in run("topk", "build", *flags).stdout


def test_a_tokenizer_that_cannot_be_used_is_explained(tmp_path):
    word_tokenizer(tmp_path / "words.json")
    (tmp_path / "empty.json").write_text("{}")
    for name, told in {"words": "eos_token", "empty": "not a tokenizer", "gone": "No such"}.items():
        message = failure(tmp_path / "out", tokenizer=str(tmp_path / f"{name}.json"))
        assert f"{name}.json" in message and told in message
    assert not (tmp_path / "out/data").exists()


@pytest.mark.parametrize("mix", [{}, {"total_tokens": 10**6}])
def test_a_story_with_more_placeholders_than_a_given_tokenizer_has_is_dropped(tmp_path, mix):
    first = build(tmp_path / "first")
    strange = [f"zork{a}{b}" for a in "bcdfghjkl" for b in "aeiouwxy"]
    stories = [*STORIES, *(f"He saw {' and '.join(strange[:count])}." for count in (64, 65))]
    out = build(
        tmp_path / "out",
        source=write_jsonl(tmp_path / "s.jsonl", stories),
        vocabulary={"lexicon": str(first / "lexicon.json"), "max_unk": None},
        tokenizer=str(first / "tokenizer"),
        **mix,
    )
    assert read_json(out / "stats.json")["dropped"]["too_many_placeholders"] == 1
    assert "<UNK_64>" in (text := " ".join(kept(out))) and "<UNK_65>" not in text
