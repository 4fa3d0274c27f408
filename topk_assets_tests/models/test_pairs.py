"""Minimal pairs: reading them, fitting them to a lexicon, and making them."""

import json

import pytest

from topk_assets import Lexicon, TopkError
from topk_assets.models.pair_files import find_files, read_all, read_pairs
from topk_assets.models.pairs import Pair, balance, fit_pairs, make_pairs
from topk_assets.recipe.sections import ScoresSpec
from topk_assets_tests.helpers import build

BLIMP = json.dumps({"sentence_good": "He ran.", "sentence_bad": "He run."})


@pytest.mark.parametrize(
    "content",
    [
        b"He run.\nHe ran.\n",
        b"\xef\xbb\xbf\r\nHe run.\r\n\r\nHe ran.",
        "He run.\rHe ran.\r".encode("utf-16"),
        BLIMP.encode(),
        f"[\n {BLIMP}\n]".encode(),
        f"\n{BLIMP.replace('sentence', 'Sentence')}\r\n\r\n".encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "Verbs.TXT").write_bytes(content)
    (tmp_path / "README.txt").write_text("These are pairs.")
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / ".ipynb_checkpoints/Verbs-checkpoint.TXT").write_bytes(content)
    [file] = find_files([str(tmp_path)])
    assert read_pairs(file, "bad-first") == [Pair("Verbs", "He ran.", "He run.")]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("\n", "line 1: it is empty"),
        ("He run.\nHe ran.".encode("utf-16-le").decode(), "line 1: it is not UTF-8"),
        ("Verbs\nHe run.\nHe ran.\nWe is.\n", "line 1: it has no word in common"),
        ("He run.\nHe ran.\n\nWe is.\n", "line 4: it has no partner"),
        ("He run.\tHe ran.\nWe is.\tWe are.\n", "line 1: it has several columns"),
        (f"{BLIMP}\n{BLIMP[:-9]}", "line 2: it is not a whole JSON object"),
        ('{"sentence_good": "He ran."}', "line 1: it has no sentence_bad"),
    ],
)
def test_a_mistake_names_the_file_and_the_line(tmp_path, content, problem):
    (file := tmp_path / "verbs.txt").write_text(content)
    with pytest.raises(TopkError, match=rf"verbs\.txt, {problem}"):
        read_pairs(file)


def test_a_json_file_is_never_read_as_text(tmp_path):
    (file := tmp_path / "verbs.jsonl").write_text(f"// He ran.\n{BLIMP}")
    with pytest.raises(TopkError, match="line 1: it is not a whole JSON object"):
        read_pairs(file, "good-first")


def test_an_accent_is_one_character_however_it_was_saved():
    [pair] = fit_pairs([Pair("", "Zoe\u0308 ran.", "Zoe\u0308 run.")], None)
    assert pair.good == "Zo\xeb ran."


def test_pairs_take_the_corpus_spelling_and_the_lexicons_names():
    forms = {"i", "do", "does", "see", "saw", "gray", "herself", "himself", "it", "is", "are"}
    lexicon = Lexicon(name="", lemmas=(), forms=forms, names={"Lily", "Tom"})
    pairs = [
        ("i do n't see it .", "i does n't see it ."),
        ("Karen saw herself.", "Karen saw himself."),
        ("it is grey .", "it are grey ."),
        ("it is grey .", "it is gray ."),
        ("it is purple .", "it are purple ."),
    ]
    assert [pair[1:] for pair in fit_pairs((Pair("", *each) for each in pairs), lexicon)] == [
        ("I don't see it.", "I doesn't see it."),
        ("Lily saw herself.", "Lily saw himself."),
        ("It is gray.", "It are gray."),
    ]


def test_own_pairs_break_one_thing_and_favor_neither_word():
    pairs = make_pairs(["She was in the house. I saw an egg. I saw a dog run. A cat ran."], bool)
    assert {(pair.good, pair.bad) for pair in pairs} == {
        ("She was in the house.", "She were in the house."),
        ("They were in the house.", "They was in the house."),
        ("She was in the house.", "She was the in house."),
        ("She was in the house.", "She was in house the."),
        ("I saw an egg.", "I saw egg an."),
        ("I saw an egg.", "I saw a egg."),
        ("I saw a dog run.", "I saw an dog run."),
    }


def test_only_zorros_text_files_are_read_without_an_order(tmp_path):
    def read(order=None):
        return [pair.good for pair in read_all(ScoresSpec(pairs=str(tmp_path), pair_order=order))]

    (tmp_path / "irregular-verb.txt").write_text("He run.\nHe ran.")
    assert read() == ["He ran."]
    with pytest.raises(TopkError, match="one of Zorro's files"):
        read("good-first")
    (tmp_path / "mine.txt").write_text("We are.\nWe is.")
    with pytest.raises(TopkError, match=r"(?s)mine\.txt does not say which.*--pair-order"):
        read()
    assert (read("good-first"), read("bad-first")) == (
        ["He ran.", "We are."],
        ["He ran.", "We is."],
    )


def test_a_clone_of_zorro_gives_its_sentences_and_json_is_not_skipped(tmp_path):
    for name in "data/animals.txt", "sentences/a.json", "sentences/b.jsonl":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(BLIMP if "json" in name else "cat\ndog")
    assert [pair.paradigm for pair in read_all(ScoresSpec(pairs=str(tmp_path)))] == ["a", "b"]
    (tmp_path / "sentences/c.csv").write_text("He ran.,He run.\nHe is.,He are.")
    with pytest.raises(TopkError, match=r"c\.csv, line 1: a table"):
        read_all(ScoresSpec(pairs=str(tmp_path), pair_order="good-first"))


def test_frequency_alone_scores_half_of_a_balanced_paradigm():
    marks = {"skewed": [1] * 30 + [0] * 7 + [0.5] * 2, "decided": [1] * 40 + [0], "few": [0, 1]}
    right = {Pair(p, str(n), ""): mark for p in marks for n, mark in enumerate(marks[p])}
    kept, left_out = balance(right)
    skewed = [right[pair] for pair in kept if pair.paradigm == "skewed"]
    assert (len(skewed), sum(skewed), len(kept)) == (16, 8, 16 + 41 + 2)
    assert "frequency" in left_out.pop("decided") and [*left_out] == ["few"]
    assert balance(dict(reversed(right.items())))[0] == kept


@pytest.mark.slow
def test_an_untrained_model_is_near_chance_on_zorro(topk, shared, tmp_path):
    source = str(shared / "data/tinystories-gpt4")
    data = build(tmp_path / "data", source=source, shard_size=100_000, val_frac=0.01)
    topk("train", data, "--out", tmp_path / "model", "--tokens", 0)
    zorro = shared / "data/minimal-pairs/zorro"
    scores = topk("evaluate", tmp_path / "model", "--data", data, "--pairs", zorro, "--json")
    assert scores["pairs"]["scored"] > 1000
    assert scores["baselines"]["unigram"]["pairs"]["accuracy"] == 0.5
    assert 0.42 < scores["models"][0]["pairs"]["accuracy"] < 0.58
