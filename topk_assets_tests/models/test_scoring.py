"""What `topk evaluate` scores, and what it gives."""

import csv
import re
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from topk_assets import Tokenizer, TopkError
from topk_assets.engine import progress
from topk_assets.models.folder import SEEN_FILE
from topk_assets.models.seen import seen_in, unseen_texts
from topk_assets_tests.helpers import STORIES, build, kept, write_jsonl

VOCABULARY = {"k": 120, "max_unk": None}


def test_no_model_is_scored_on_what_one_trained_on(topk, data, untrained, tmp_path):
    wider = build(tmp_path / "wider", vocabulary=VOCABULARY, val_frac=0.6)
    scores = topk("evaluate", untrained, "--data", wider, "--json")
    fresh, every = len(kept(data, "validation")), len(kept(wider, "validation"))
    assert (scores["text"]["stories"], scores["text"]["trained_on"]) == (fresh, every - fresh)
    assert "a model trained on them" in " ".join(scores["verdict"])

    other = shutil.copytree(untrained, tmp_path / "other")
    (other / SEEN_FILE).unlink()
    for folder, unchecked in (wider, ["other"]), (data, []):
        scores = topk("evaluate", other, "--data", folder, "--json")
        assert scores["text"]["unchecked"] == unchecked
        assert ("cannot be known" in " ".join(scores["verdict"])) == bool(unchecked)

    for file in sorted(wider.glob("data/validation-*")):
        shutil.copy(file, file.with_name(f"train-{file.name}"))
    np.save(other / SEEN_FILE, seen_in(wider))
    with pytest.raises(TopkError, match=f"trained on all {every} validation stories"):
        topk("evaluate", other, "--data", wider)


def test_a_passage_is_known_by_its_whole_story(data, untrained, tmp_path):
    cut = build(tmp_path / "cut", vocabulary={"k": 200, "keep": "passages"}, val_frac=0.3)
    seen = unseen_texts(sorted(cut.glob("data/train-*")), [untrained], 1000)
    assert seen.left_out and not seen.texts
    unseen = unseen_texts(sorted(cut.glob("data/validation-*")), [untrained], 1000)
    assert unseen.texts and not unseen.left_out and not unseen.unsure


def test_a_story_is_known_though_it_was_edited(data, untrained, tmp_path):
    edited = write_jsonl(tmp_path / "edited.jsonl", [f"{story} The end." for story in STORIES])
    other = build(tmp_path / "other", source=edited, vocabulary=VOCABULARY, val_frac=0.5)
    trained_on = set(kept(data, "train", "id"))
    rows = zip(kept(other, "validation", "id"), kept(other, "validation"), strict=True)
    fresh = {text for id, text in rows if id not in trained_on}
    checkpoint = tmp_path / "model/checkpoints/1"
    checkpoint.mkdir(parents=True)
    shutil.copy(untrained / SEEN_FILE, tmp_path / "model")
    for model in untrained, checkpoint:
        unseen = unseen_texts(sorted(other.glob("data/validation-*")), [model], 1000)
        assert set(unseen.texts) == fresh and unseen.left_out > 10 and not unseen.unsure


def test_the_text_does_not_depend_on_the_order_of_the_corpus(data, tmp_path):
    files = sorted(data.glob("data/validation-*"))
    by_text = pq.read_table(files).sort_by("text")
    pq.write_table(by_text, tmp_path / "sorted.parquet", row_group_size=7)
    texts = unseen_texts(files, [], 10).texts
    assert len(texts) == 10 and unseen_texts([tmp_path / "sorted.parquet"], [], 10).texts == texts


def test_checkpoints_words_and_their_tables(topk, data, trained, untrained, tmp_path):
    model, out = shutil.copytree(trained, tmp_path / "=model"), tmp_path / "tables"
    shutil.rmtree(model / "checkpoints", ignore_errors=True)
    shutil.copytree(untrained, model / "checkpoints/1")
    scores = topk("evaluate", model, untrained, "--data", data, "--csv", out, "--json")
    own, other = scores["models"]
    assert [(at["tokens"], at["loss"]) for at in own["checkpoints"]] == [
        (1, other["loss"]),
        (60_000, own["loss"]),
    ]
    assert "With one seed, there is no verdict" in scores["verdict"][0]
    was = own["words"]["was"]
    assert was["count"] == len(re.findall(r"(?i)\bwas\b", " ".join(kept(data, "validation"))))
    assert was["losses"][0] == pytest.approx(other["loss"]["per_token"], rel=0.1)
    assert {word["learned_at"] for word in own["words"].values()} == {60_000, None}

    def rows(name):
        return list(csv.DictReader((out / f"{name}.csv").read_text().splitlines()))

    agreement = [
        r for r in rows("pairs") if (r["model"], r["paradigm"]) == ("'=model", "agreement")
    ]
    right = np.mean([float(row["right"]) for row in agreement])
    assert right == own["pairs"]["paradigms"]["agreement"]["accuracy"]
    assert len(rows("word_curves")) == 2 * len(rows("words")) == 2 * len(own["words"])
    assert (out / "words.svg").is_file()
    with pytest.raises(TopkError, match="not an empty folder"):
        topk("evaluate", model, "--data", data, "--csv", out)


def test_models_from_elsewhere_with_one_name_are_two_arms(topk, data, trained, untrained, tmp_path):
    for name, model in ("a", trained), ("b", untrained):
        (shutil.copytree(model, tmp_path / name / "final") / "training.json").unlink()
    scores = topk("evaluate", tmp_path / "a/final", tmp_path / "b/final", "--data", data, "--json")
    assert [*scores["arms"]] == ["a/final", "b/final"]


def test_placeholders_are_found_however_they_are_spelled(untrained):
    from topk_assets.models.exam import _in_placeholders

    text = "<NAME_1> saw a <UNK_1>. The <UNK_2>s ran to <UNK_1>."
    for tokenizer in Tokenizer(untrained), Tokenizer("bytes"):
        row = tokenizer.encode(text, add_eos=True)
        hidden = np.array(row[1:])[_in_placeholders(tokenizer, text, row)]
        assert tokenizer.decode(hidden) == "<NAME_1> <UNK_1> <UNK_2> <UNK_1>"


def test_progress_moves_within_a_checkpoint(topk, data, untrained, monkeypatch):
    from topk_assets.models.network import Network

    losses, told = Network._losses, []

    def tell(self, rows):
        told.append(progress._running[-1].done / progress._running[-1].total)
        return losses(self, rows)

    monkeypatch.setattr(Network, "_losses", tell)
    monkeypatch.setattr("topk_assets.models.network._LOGITS_A_BATCH", 1 << 20)
    topk("evaluate", untrained, "--data", data)
    assert len(told) > 4 and told == sorted(set(told)) and 0.8 < told[-1] < 1


def test_a_hub_id_is_scored_as_its_folder(topk, data, untrained, tmp_path, monkeypatch):
    repo, commit = tmp_path / "models--someone--tiny", "0" * 40
    shutil.copytree(untrained, repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    local, hub = topk("evaluate", untrained, "someone/tiny", "--data", data, "--json")["models"]
    assert hub == local | {"name": "someone/tiny"}
