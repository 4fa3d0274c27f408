"""`topk train`, `topk evaluate` and `topk generate`."""

import csv
import json
import math
import re
import shutil

import pytest

from topk_assets import Tokenizer, TopkError, check
from topk_assets.loader import BlockLoader
from topk_assets_tests.helpers import build, digests, kept, read_json, rewritten, stamps

WEIGHTS = "model.safetensors"


def test_transformers_opens_the_model_and_agrees_on_its_loss(topk, data, trained, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(trained)
    tokenizer, losses = AutoTokenizer.from_pretrained(trained), []
    for text in kept(data, "validation"):
        ids = torch.tensor([0, *tokenizer.encode(text, add_special_tokens=False), 0])
        for window in (ids[start : start + 129] for start in range(0, len(ids) - 1, 128)):
            logits = model(window[None, :-1]).logits[0]
            losses += torch.nn.functional.cross_entropy(
                logits, window[1:], reduction="none"
            ).tolist()
    [scored] = topk("evaluate", trained, "--data", data, "--json")["models"]
    mean = sum(losses) / len(losses)
    assert scored["loss"]["per_token_with_placeholders"] == pytest.approx(mean, rel=1e-4)
    assert (trained / "lexicon.json").read_text() == (data / "lexicon.json").read_text()
    assert str(data.parent) not in "".join(file.read_text() for file in trained.glob("*.json"))


@pytest.mark.slow
def test_a_run_that_is_cut_off_resumes_to_the_same_files(topk, data, tmp_path, monkeypatch):
    import torch

    from topk_assets.models import train as training

    def train(name, seed=0):
        words = "--tokens", 12_000, "--seed", seed, "--checkpoints", 3
        topk("train", data, "--out", tmp_path / name, *words)
        return digests(tmp_path / name)

    batches, given = training.Training._batches, []

    def failing_once(self):
        for batch in batches(self):
            given.append(batch)
            if len(given) == 5:
                raise MemoryError
            yield batch

    monkeypatch.setattr("topk_assets.models.curve._POINTS", 1)  # so that it stops between two rows
    whole = train("whole")
    assert train("other", seed=1)[WEIGHTS] != whole[WEIGHTS]
    assert {name for name in whole if name.endswith(f"/{WEIGHTS}")} == {
        f"checkpoints/{tokens}/{WEIGHTS}" for tokens in (2048, 4096, 6144)
    }
    monkeypatch.setattr(training, "_SECONDS_A_STATE", 0)
    monkeypatch.setattr(training.Training, "_batches", failing_once)
    with pytest.raises(MemoryError):
        train("cut")
    with pytest.raises(TopkError, match="not fully trained"):
        topk("generate", tmp_path / "cut")
    with pytest.raises(TopkError, match="not fully trained"):
        topk("evaluate", tmp_path / "cut", "--data", data)
    torch.set_num_threads(5)  # with these, some sums come out otherwise
    assert train("cut") == whole
    assert torch.get_num_threads() == 1
    assert len(given) == 6 + 1  # only the step that failed is taken twice
    assert not (tmp_path / "cut/checkpoint.pt").exists()


def test_the_curve_ends_at_the_models_loss_on_validation_blocks(data, trained):
    import torch
    from transformers import AutoModelForCausalLM

    with (trained / "curve.csv").open() as file:
        rows = list(csv.DictReader(file))
    tokens = [int(row["tokens"]) for row in rows]
    assert tokens == sorted(set(tokens)) and (tokens[0], tokens[-1]) == (2048, 60_000)
    assert float(rows[-1]["training_loss"]) < float(rows[0]["training_loss"]) - 1

    [blocks] = BlockLoader(data, "validation", batch_size=1000)
    ids = torch.tensor(blocks["input_ids"])
    ids = ids[[number * len(ids) // 16 for number in range(16)]]
    loss = AutoModelForCausalLM.from_pretrained(trained)(ids, labels=ids).loss.item()
    assert float(rows[-1]["validation_loss"]) == pytest.approx(loss, abs=1e-4)


def test_a_model_of_release_2_is_not_trained_again(topk, data, untrained, tmp_path):
    old = shutil.copytree(untrained, tmp_path / "old")
    (old / "trained_on.npy").unlink()
    record = read_json(old / "training.json")
    del record["checkpoints"]
    (old / "training.json").write_text(json.dumps(record))
    before = stamps(old)
    topk("train", data, "--out", old, "--tokens", 0)
    assert rewritten(before, old) == {"trained_on.npy"}
    assert digests(old)["trained_on.npy"] == digests(untrained)["trained_on.npy"]


def test_checkpoints_that_cannot_be_had_are_refused(topk, data, trained, tmp_path):
    with pytest.raises(TopkError, match=r"2 step\(s\), too few for 2 checkpoint"):
        topk("train", data, "--out", tmp_path / "model", "--tokens", 4000, "--checkpoints", 2)
    assert not (tmp_path / "model").exists()
    with pytest.raises(TopkError, match="whose checkpoints is 0, not 2"):
        topk("train", data, "--out", trained, "--tokens", 60_000, "--checkpoints", 2)


def test_a_training_that_diverges_saves_no_weights(topk, data, tmp_path, monkeypatch):
    from topk_assets.models.train import SIZES

    monkeypatch.setitem(SIZES, "tiny", SIZES["tiny"]._replace(learning_rate=math.inf))
    with pytest.raises(TopkError, match="diverged by step 2"):
        topk("train", data, "--out", tmp_path, "--tokens", 8000)
    assert not (tmp_path / WEIGHTS).exists()


def test_nothing_but_the_same_run_is_written_over(topk, data, untrained, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    before = digests(tmp_path), digests(untrained)
    with pytest.raises(TopkError, match=r"config\.json, which `topk train` did not write"):
        topk("train", data, "--out", tmp_path)
    with pytest.raises(TopkError, match="whose seed is 0, not 1"):
        topk("train", data, "--out", untrained, "--tokens", 0, "--seed", 1)
    topk("train", data, "--out", untrained, "--tokens", 0)
    assert (digests(tmp_path), digests(untrained)) == before


def test_whoever_may_read_a_models_other_files_may_read_its_weights(untrained):
    assert (untrained / WEIGHTS).stat().st_mode == (untrained / "config.json").stat().st_mode


def test_blocks_too_long_to_train_on_are_refused(topk, data, tmp_path, monkeypatch):
    monkeypatch.setattr("topk_assets.models.train._LONGEST_BLOCK", 127)
    with pytest.raises(TopkError, match="blocks of 128 tokens, and the limit for training is 127"):
        topk("train", data, "--out", tmp_path / "model")


def test_padded_blocks_train_too(topk, tmp_path):
    data = build(tmp_path / "data", blocks={"packing": "whole", "seq_len": 256})
    topk("train", data, "--out", tmp_path / "model", "--tokens", 4000)
    assert read_json(tmp_path / "model/training.json")["is_finished"]


def test_training_beats_counting_words_and_that_beats_nothing(topk, data, trained, untrained):
    scores = topk("evaluate", untrained, trained, "--data", data, "--json")
    nothing, model = (each["loss"]["per_token"] for each in scores["models"])
    unigram, bigram = (each["loss"]["per_token"] for each in scores["baselines"].values())
    assert nothing == pytest.approx(math.log(Tokenizer(trained).vocab_size), rel=0.03)
    assert max(model, bigram) < unigram < nothing
    assert scores["models"][1]["loss"]["per_placeholder"] > 0

    pairs = scores["baselines"]["unigram"]["pairs"]["paradigms"]
    assert {"agreement", "word_order", "article_order"} <= {*pairs}
    assert pairs["word_order"]["accuracy"] == 0.5  # every one is a tie
    assert pairs["agreement"]["accuracy"] == 0.5
    assert "only with one on the same text" in topk("evaluate", trained, "--data", data)


def test_a_models_lexicon_narrows_the_pairs_for_all(topk, data, untrained, tmp_path):
    narrow = shutil.copytree(untrained, tmp_path / "narrow")
    (narrow / "lexicon.json").write_text(
        (data / "lexicon.json").read_text().replace('"are"', '"a"')
    )
    (pairs := tmp_path / "verbs.txt").write_text(
        "they is big .\nthey are big .\nhe go .\nhe went ."
    )
    for models, count in ([untrained], 2), ([untrained, narrow], 1):
        options = "--pairs", pairs, "--pair-order", "bad-first", "--json"
        scores = topk("evaluate", *models, "--data", data, *options)
        assert {m["pairs"]["paradigms"]["verbs"]["count"] for m in scores["models"]} == {count}


@pytest.mark.parametrize("limit", [1, 7, 40])
def test_even_an_untrained_model_stays_inside(topk, untrained, limit):
    samples = topk("generate", untrained, "-n", 20, "--max-tokens", limit, "--json")
    assert len({sample["text"] for sample in samples}) > 10
    assert not [s for sample in samples for s in check(sample["text"], untrained / "lexicon.json")]


def test_free_lifts_the_constraint(topk, untrained):
    [sample] = topk("generate", untrained, "-n", 1, "--max-tokens", 40, "--free", "--json")
    assert check(sample["text"], untrained / "lexicon.json")


def test_a_prompt_is_rewritten_and_restored(topk, trained):
    words = ["generate", trained, "--prompt", "He saw an otter.", "-n", 1, "--max-tokens", 9]
    [sample] = topk(*words, "--json")
    assert re.match(r"He saw a <UNK_1>\..", sample["text"], re.DOTALL)
    assert topk(*words) == sample["restored"] + "\n"
    assert sample["restored"].startswith("He saw an otter.")
