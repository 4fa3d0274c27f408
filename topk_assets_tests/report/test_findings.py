"""The report's figures, against the build's own files."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from topk_assets.assets import report_samples
from topk_assets.recipe import SourceSpec
from topk_assets.report.findings import Skew
from topk_assets.report.page import render_page
from topk_assets.sources.source import trace_story
from topk_assets.stories.judge import Judge
from topk_assets.vocabulary.rewriter import VERDICTS
from topk_assets_tests.helpers import STORIES, kept, read_json, recipe_for, write_jsonl
from topk_assets_tests.report.builds import findings_of


@pytest.mark.parametrize("rules", ["careful", "original"])
def test_a_small_source_gives_exact_figures(tmp_path, rules):
    found = findings_of(tmp_path, vocabulary={"k": 200, "rules": rules})
    [source], stats = found.sources, read_json(tmp_path / "stats.json")
    assert found.dropped == +Counter(stats["dropped"]) and found.dropped["too_many_unk"]
    assert found.kept + found.dropped.total() == source.sampled == len(STORIES)
    assert np.flatnonzero(source.skew.is_kept).tolist() == sorted(kept(tmp_path, column="id"))
    assert source.skew.lengths.tolist() == [len(story.split()) for story in STORIES]

    hidden = Counter(each for row in kept(tmp_path, "train", "unk_lemmas") for each in row)
    assert found.hidden.lemmas == sorted(hidden.items(), key=lambda pair: (-pair[1], pair[0]))[:30]
    covered, curve = read_json(tmp_path / "lexicon.json")["stats"], found.coverage.curve
    assert (
        curve[30] < curve[200] == found.coverage.covered == covered["token_coverage"] < curve[300]
    )

    stored = dict(zip(kept(tmp_path, column="original"), kept(tmp_path), strict=True))
    assert found.words.kept == sum(len(text.split()) for text in kept(tmp_path, column="original"))
    assert found.words.deleted >= sum(kept(tmp_path, column="n_dropped")) > 0
    assert len(found.examples) == 3
    for example in found.examples:
        before, after, rules_used = zip(*example.stretches, strict=True)
        assert stored["".join(before)] == "".join(after) and "hide_word" in rules_used
        assert all(each.rule or each.before == each.after for each in example.stretches)


@pytest.mark.parametrize("rules", ["careful", "original"])
def test_hidden_and_deleted_words_are_totalled(tmp_path, rules):
    texts = ["The cat saw the dog."] * 5 + ["The cat quickly saw the otter. The dog saw the otter."]
    found = findings_of(
        tmp_path / "out",
        source=write_jsonl(tmp_path / "s.jsonl", texts),
        vocabulary={"k": 4, "rules": rules},
        val_frac=0.0,
    )
    assert kept(tmp_path / "out")[-1] == "The cat saw the <UNK_1>. The dog saw the <UNK_1>."
    assert found.words == (36, 2, 1, 0)


def test_a_large_source_is_sampled_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(report_samples, "RUNS", 4)
    monkeypatch.setattr(report_samples, "RUN_ROWS", 10)
    monkeypatch.setattr(report_samples, "RUN_BYTES", 5000)
    monkeypatch.setattr(report_samples, "STORIES_COUNTED", 100)
    source = write_jsonl(tmp_path / "s.jsonl", ["go " * (row + 1) for row in range(400)])
    found = findings_of(tmp_path / "out", source=source, tokenizer="bytes")
    rows = found.sources[0].skew.lengths - 1
    assert rows.tolist() == [*range(90, 100), *range(200, 209), *range(270, 277), *range(380, 385)]
    page = render_page(found)
    assert "31 rows, in runs spread evenly over the 400 rows" in page
    assert page.count(">Exact<") == 2 and found.hidden.counted == 100


def test_filters_cleaning_copies_and_an_own_validation_split(tmp_path):
    (folder := tmp_path / "source").mkdir()
    rows = [(STORIES[0], 1), ("Short.", 5), *((story, 5) for story in STORIES[1:4] * 2)]
    for name, part in ("train", rows), ("validation", [(STORIES[9], 5), ("Tiny.", 5)]):
        lines = (json.dumps({"text": text, "score": score}) for text, score in part)
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    filters = {"column": "score", "min": 3}
    found = findings_of(
        tmp_path / "out",
        source={"path": str(folder), "validation_split": "validation", "filters": filters},
        clean={"min_chars": 20, "deduplicate": True},
        vocabulary=None,
        tokenizer={"kind": "word"},
    )
    [source] = found.sources
    assert source.drops[:3] == [
        ("duplicate", 3, "An earlier story has the same final text."),
        ("too_short", 2, "It has fewer than 20 characters."),
        ("filter_score", 1, "Its score fails the filter min: 3.0."),
    ]
    assert source.skew.is_kept.tolist() == [0, 1, 1, 1, 0, 0, 0, 1, 0]
    page = render_page(found)
    assert re.findall('<section id="(.*)"', page) == ["drops", "skew", "tokenizer", "recipe"]
    assert "1 were filtered out" in page and str(tmp_path) not in page


def test_a_given_lexicon_is_measured_on_this_source(tmp_path):
    words = {"name": "few", "lemmas": ["the", "cat"], "forms": ["the", "cat"], "names": []}
    (lexicon := tmp_path / "few.json").write_text(
        json.dumps(words | {"stats": {"token_coverage": 1}})
    )

    found = findings_of(
        tmp_path / "out",
        source=write_jsonl(tmp_path / "s.jsonl", ["The cat saw the dog."] * 3),
        vocabulary={"lexicon": str(lexicon)},
        val_frac=0.0,
    )
    assert (found.coverage.lemmas, found.coverage.covered) == (2, 0.6)
    assert found.coverage.curve == {2: 0.6, 4: 1} and "lexicon: ./few.json" in found.recipe


def test_long_stories_are_cut_and_unrepaired_ones_are_traced(tmp_path):
    texts = ["The cat saw the dog. " * 2000, "The cat said “no” to the dog."]
    found = findings_of(
        tmp_path / "out",
        source=write_jsonl(tmp_path / "s.jsonl", texts),
        clean={"repair": False},
        vocabulary={"k": 3, "max_unk": None},
        val_frac=0.0,
    )
    long, unrepaired = found.examples
    assert long.note == "Its opening" and 1400 < sum(len(p.before) for p in long.stretches) <= 1501
    assert "".join(each.after for each in unrepaired.stretches) == kept(tmp_path / "out")[1]


@pytest.mark.parametrize("tokenizer", ["bpe", "bytes"])
def test_a_mix_is_described_source_by_source(tmp_path, tokenizer):
    sources = [
        {"path": write_jsonl(tmp_path / "a.jsonl", STORIES[:100]), "weight": 3},
        {"path": write_jsonl(tmp_path / "b.jsonl", STORIES[100:]), "weight": 1, "max_chars": 100},
        {"path": write_jsonl(tmp_path / "c.jsonl", []), "weight": 1},
    ]
    out = tmp_path / "out"
    found = findings_of(out, source=sources, total_tokens=20_000, tokenizer=tokenizer)
    stats = read_json(out / "stats.json")["sources"]
    for source in found.sources:
        mine = stats[source.label]
        assert {drop.reason: drop.stories for drop in source.drops} == mine["dropped"]
        read = [trace_story(out, id, "train", source.label).row for id in range(mine["read"])]
        assert source.skew.is_kept[read].sum() == mine["kept"]
    assert [source.sampled for source in found.sources] == [100, 70, 0]
    assert [source.drops[0].reason for source in found.sources[:2]] == ["too_many_unk", "too_long"]
    assert (found.tokenizer.facts["tokens_per_word"] > 4) == (tokenizer == "bytes")
    if tokenizer == "bpe":
        page = render_page(found)
        assert page.count("<h3>b") == 2 and page.count("None of these rows was kept") == 2


def test_every_reason_is_explained(tmp_path):
    clean = {"language": "en", "deduplicate": True}
    recipe = recipe_for(tmp_path, vocabulary={"max_unk_share": 0.05}, clean=clean)
    judge = Judge.of(recipe, SourceSpec(path="a", skip_bad_rows=True))
    meanings = replace(judge, vocabulary=recipe.vocabulary).reasons
    reasons = [*VERDICTS[1:-2], "bad_row", "language", "in_training", "near_training", "duplicate"]
    assert [*meanings] == reasons
    assert len(set(meanings.values())) == len(reasons)
    assert meanings["too_many_unk"] == "It needs more <UNK>s than 5% of its words."


def test_skew_in_length_and_in_words():
    lengths = np.array([10] * 5 + [20, 20, 30, 40, 500])
    uses = Counter(the=500, cat=200, dog=100, dragon=199, rare=1)
    skew = Skew.of(lengths, lengths < 15, uses, Counter(the=50, cat=40, dog=9, rare=1))
    assert skew.bands == [
        (10, 10, 5, 5),
        (20, 20, 2, 0),
        (30, 30, 1, 0),
        (40, 40, 1, 0),
        (500, 500, 1, 0),
    ]
    assert [(rate.word, rate.ratio) for rate in skew.over] == [("cat", 2)]
    assert [(rate.word, rate.ratio) for rate in skew.under] == [("dragon", 0), ("dog", 0.9)]


def test_the_commonest_deletions_and_substitutions_are_listed(tmp_path):
    (tmp_path / "words.txt").write_text(
        "\n".join(["the", "a", "dog", "cat", "see", "and", "be", "happy"])
    )
    stories = [
        "The shiny puppy saw a cat.",
        "A puppy saw the soft and shiny cat. The puppy was happy.",
        "The kitten saw a dog.",
    ]
    vocabulary = {"lexicon": str(tmp_path / "words.txt"), "substitute": "broader"}
    source = write_jsonl(tmp_path / "stories.jsonl", stories)
    found = findings_of(tmp_path / "out", source=source, vocabulary=vocabulary, val_frac=0)
    assert found.edited.deletions == [("shiny", 2), ("soft", 1)]
    assert found.edited.substitutions == [("puppy → dog", 3), ("kitten → cat", 1)]
    assert (found.edited.counted, found.words.deleted, found.words.substituted) == (3, 3, 4)
