"""`packing: whole`, from a build to what a trainer gets."""

import json
import pickle
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets import Tokenizer
from topk_assets.assets.blocks import Blocks
from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets.publish.cards import Provenance, blocks_card
from topk_assets.publish.export import export_folder
from topk_assets_tests.helpers import build, digests, opened, read_json, recipe_for
from topk_assets_tests.loader.folders import rows
from topk_assets_tests.publish.layouts import stories_as_ids

WHOLE = {"seq_len": 256, "num_shards": 3, "packing": "whole"}
EVERY_FIELD = {"position_ids": True, "document_ids": True}


@pytest.fixture(scope="module", params=["careful", "original"])
def blocks(request, tmp_path_factory):
    """The original rules train a tokenizer with no pad token."""
    vocabulary = {"rules": request.param}
    return (
        build(tmp_path_factory.mktemp("whole"), blocks=WHOLE, vocabulary=vocabulary) / "blocks256"
    )


def stored(blocks, split):
    return pq.read_table(sorted(blocks.glob(f"{split}-*.parquet"))).to_pylist()


@pytest.mark.parametrize("split", ["train", "validation"])
def test_batches_hold_every_story_and_never_label_padding(blocks, split):
    stories = stories_as_ids(blocks.parent, split)
    pieces = [story[at : at + 256] for story in stories for at in range(0, len(story), 256)]
    loaders = (
        BlockLoader(blocks, split, 1, labels=labels, **EVERY_FIELD)
        for labels in ("hf", "shifted", None)
    )
    found, padding = [], []
    for hf, shifted, bare in zip(*loaders, strict=True):
        ids, documents, positions = (hf[name][0] for name in ("input_ids", *reversed(EVERY_FIELD)))
        text = ids[documents >= 0].tolist()
        rest = 256 - len(text)
        assert hf["labels"].tolist() == [text + [-100] * rest]
        assert shifted["labels"].tolist() == [text[1:] + [-100] * (rest + 1)]
        assert bare["attention_mask"].tolist() == [[1] * len(text) + [0] * rest]
        for number in set(documents.tolist()):
            mine = documents == number
            assert positions[mine].tolist() == [*range(mine.sum())]
        found += [ids[documents == number].tolist() for number in range(documents.max() + 1)]
        padding += ids[len(text) :].tolist()
    assert sorted(found) == sorted(pieces)

    meta, tokenizer = read_json(blocks / "meta.json"), Tokenizer(blocks / "tokenizer")
    counts = meta["splits"][split]
    assert meta["format"] == "padded-blocks-v1" and counts["blocks_dropped"] == 0
    assert padding == [tokenizer.pad_id] * counts["padding"] and padding
    assert counts["fill"] == round(sum(map(len, stories)) / (256 * counts["blocks"]), 4)
    is_original = "original" in (blocks.parent / "README.md").read_text().split("rules:")[1][:10]
    assert (meta["pad_token_id"] == meta["eos_token_id"]) == is_original


def test_a_resumed_or_pickled_loader_gives_the_same_labels(blocks):
    def loader():
        return BlockLoader(blocks, batch_size=2, labels="shifted")

    expected = [batch["labels"].tolist() for batch in loader()]
    first, resumed = loader(), loader()
    next(iter(first))
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    for each in pickle.loads(pickle.dumps(first)), resumed:
        assert [batch["labels"].tolist() for batch in each] == expected[1:]


def test_lengths_are_checked_and_are_part_of_the_data(blocks, tmp_path):
    copy = shutil.copytree(blocks, tmp_path / "copy")
    [shard] = copy.glob("train-00000-*")
    table, original = pq.read_table(shard), BlockLoader(blocks, batch_size=1)

    def with_lengths(length):
        column = pa.array([length] * len(table), pa.uint32())
        pq.write_table(table.set_column(1, "length", column), shard)
        return BlockLoader(copy, batch_size=1)

    assert rows(with_lengths(1)) == rows(original)
    with pytest.raises(TopkError, match="The state has data"):
        with_lengths(1).load_state_dict(original.state_dict())
    for length in 0, 257, None:
        with pytest.raises(TopkError, match="length that is not from 1 to 256"):
            with_lengths(length)
    pq.write_table(table.drop_columns("length"), shard)
    with pytest.raises(TopkError, match="no uint32 column length"):
        BlockLoader(copy)


def test_an_export_of_the_blocks_is_refused_and_that_of_the_build_has_no_padding(blocks, tmp_path):
    with pytest.raises(TopkError, match=r"end in padding(.|\n)*build's own folder"):
        export_folder(blocks, "nanogpt", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    export_folder(blocks.parent, "nanogpt", tmp_path / "out", workers=1)
    ids = np.fromfile(tmp_path / "out" / "train.bin", "<u2").tolist()
    assert ids == [token for story in stories_as_ids(blocks.parent, "train") for token in story]


def test_the_snippet_on_the_card_labels_no_padding(blocks):
    datasets = pytest.importorskip("datasets")
    metas = {"blocks256": read_json(blocks / "meta.json")}
    card = blocks_card(recipe_for("out"), Provenance([], {}), metas, "ada/tiny-tokenized")
    names = {"blocks": datasets.Dataset.from_list(stored(blocks, "validation"))}
    exec(re.findall(r"```python\n(.*?)```", card, re.S)[1], names)
    [batch] = BlockLoader(blocks, "validation", 1000, labels="hf")
    assert names["blocks"].to_dict() == {name: field.tolist() for name, field in batch.items()}


@pytest.mark.slow
def test_the_example_takes_its_validation_loss_over_text_alone(blocks):
    torch = pytest.importorskip("torch")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/train.py"))
    _, validation, data = example["torch_loaders"](blocks, 3, labels="hf")
    config = example["GPT2Config"](vocab_size=data["vocab_size"], n_embd=8, n_layer=1, n_head=1)
    model = example["GPT2LMHeadModel"](config).to(example["DEVICE"]).eval()
    texts = [row["input_ids"][: row["length"]] for row in stored(blocks, "validation")]
    alone = [torch.tensor([text], device=example["DEVICE"]) for text in texts]
    losses = [model(ids, labels=ids).loss.item() for ids in alone]
    expected = np.average(losses, weights=[len(text) - 1 for text in texts])
    assert example["mean_loss"](model, validation) == pytest.approx(expected, abs=1e-5)
    assert data["validation_tokens"] == sum(map(len, texts))


@pytest.mark.slow
def test_the_bytes_do_not_depend_on_the_workers(tmp_path):
    one, two = (build(tmp_path / f"{n}", blocks=WHOLE, workers=n) / "blocks256" for n in (1, 2))
    assert digests(one) == digests(two)


@pytest.mark.parametrize("packing", ["stream", "whole"])
def test_blocks_left_out_on_purpose_bring_no_warning(tmp_path, monkeypatch, packing):
    monkeypatch.setattr(Blocks, "most_blocks", lambda self, build: 6)
    with opened(tmp_path, blocks={"seq_len": 512, "packing": packing}) as (run, steps):
        run.ensure(step := steps["blocks512"])
        facts, warnings = run.facts(step), " ".join(step.warnings(run))
        assert (facts["train_blocks"], facts["train_blocks_dropped"]) == (6, 0)
        assert facts["train_blocks_left_out"] > 6 and "leaves out" not in warnings
        assert ("% full" in " ".join(step.summary(run))) == (packing == "whole")


@pytest.mark.parametrize(
    "changes",
    [
        {"perturbations": {"languages": ["shuffle_control"]}},
        {"source": {"path": "a", "format": "ids"}, "tokenizer": "bytes", "vocabulary": None},
    ],
)
def test_blocks_of_sentences_are_refused(changes):
    with pytest.raises(
        TopkError, match=r"one stream of shuffled sentences.*Remove `blocks.packing"
    ):
        recipe_for("out", blocks=WHOLE, **changes)
