import importlib.util
from collections import Counter
from itertools import groupby
from typing import get_args

import dagster as dg
import numpy as np
import pytest

from topk_assets import Tokenizer
from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.languages.languages import LANGUAGES
from topk_assets.loader import BlockLoader
from topk_assets.publish.export import export_folder
from topk_assets.recipe.sections import LanguageName
from topk_assets.tokens.blocks import BlockFolder
from topk_assets_tests.definitions.instance import materialize
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    failure,
    read_json,
    recipe_for,
    rewritten,
    stamps,
)

NAMES = ["shuffle_control", "shuffle_nondeterministic", "reverse_control", "reverse_full"]
SETTINGS = {
    "perturbations": {"languages": NAMES, "seeds": [0, 14], "write_ids": "10M"},
    "blocks": {"seq_len": 32, "num_shards": 1},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("perturbed") / "out", **SETTINGS)


def tokens(folder, split="train"):
    return np.concatenate(list(BlockFolder.open(folder).read(split))).ravel().tolist()


def sentences(folder, split):
    """All but the last, which the end of the last block may cut."""
    end = BlockFolder.open(folder).eos_id
    return [[*ids] for is_end, ids in groupby(tokens(folder, split), end.__eq__) if not is_end][:-1]


def test_a_recipe_can_name_every_language():
    assert get_args(LanguageName) == tuple(LANGUAGES)
    with pytest.raises(TopkError, match="Did you mean `hop_words4`"):
        recipe_for("out", perturbations={"languages": ["hop_word4"]})


@pytest.mark.parametrize("split", ["train", "validation"])
def test_a_control_and_its_variant_hold_the_same_sentences(built, split):
    control, shuffled, marked, backwards = (
        sentences(built / f"blocks32_{name}_seed14", split) for name in NAMES
    )
    assert control != shuffled and [*map(sorted, control)] == [*map(sorted, shuffled)]
    assert backwards == [ids[::-1] for ids in marked]
    assert control != sentences(built / "blocks32_shuffle_control_seed0", split)
    marker = Tokenizer(built / "tokenizer").vocab_size
    assert Counter(ids.count(marker) for ids in marked) == {1: len(marked)}
    assert Tokenizer(built / "blocks32_reverse_full_seed14/tokenizer").decode([marker]) == "🅁"


def test_the_loader_the_exports_and_verify_take_them(built, tmp_path):
    folder = built / "blocks32_reverse_full_seed0"
    loaded = [
        row.tolist() for batch in BlockLoader(folder, batch_size=1) for row in batch["input_ids"]
    ]
    assert sorted(loaded) == sorted(np.reshape(tokens(folder), (-1, 32)).tolist())
    export_folder(folder, "nanogpt", tmp_path / "export")
    assert np.fromfile(tmp_path / "export/train.bin", "<u2").tolist() == tokens(folder)
    assert verify(folder)[1] == []


@pytest.mark.slow
def test_one_partition_then_the_rest_on_two_workers(built, tmp_path):
    recipe, instance = (
        recipe_for(out := tmp_path / "out", **SETTINGS),
        dg.DagsterInstance.ephemeral(),
    )
    one = {"dagster/partition": "reverse_full_seed14"}
    materialize(recipe, "perturbed_blocks", instance=instance, tags=one)
    assert [path.name for path in out.glob("blocks*")] == ["blocks32_reverse_full_seed14"]
    before = stamps(out)
    materialize(recipe_for(out, workers=2, **SETTINGS), instance=instance)
    assert digests(out) == digests(built) and not rewritten(before, out) & before.keys()
    assert len(instance.get_materialized_partitions(dg.AssetKey("perturbed_blocks"))) == 8
    facts = read_json(out / ".topk/manifests/perturbations.json")["facts"]
    assert (facts["families"], facts["sentence_sets"]) == (2, 2)


def test_written_ids_are_a_source_of_the_same_blocks(built, tmp_path):
    settings = {"vocabulary": None, "tokenizer": str(built / "tokenizer"), **SETTINGS}
    settings["perturbations"] = {"languages": NAMES[2:], "seeds": 14}
    source = {"path": str(built / "ids"), "format": "ids"}
    out = build(tmp_path / "all", source=source, **settings)
    source["path"] += "/babylm_reverse_full/babylm_10M"
    settings |= {
        "perturbations": None,
        "blocks": {"seq_len": 32, "num_shards": 1, "shuffle_seed": 14},
    }
    one = build(tmp_path / "one", source=source, **settings)
    for split in ("train", "validation"):
        expected = tokens(built / (name := "blocks32_reverse_full_seed14"), split)
        assert tokens(out / name, split) == tokens(one / "blocks32", split) == expected

    (folder := tmp_path / "ids").mkdir()
    (folder / "a.train").write_text("1 2\n3 99999\n")
    source["path"] = str(folder)
    assert "a.train, line 2: the id 99999" in failure(tmp_path / "bad", source=source, **settings)
    (folder / "a.train").write_text("1 2\n")
    assert "make 0 blocks" in failure(tmp_path / "bad", source=source, **settings)
    (folder / "notes.txt").touch()
    assert "notes.txt is not a .train" in failure(tmp_path / "bad", source=source, **settings)


@pytest.mark.slow
def test_hop_on_babylm_files(tmp_path, gpt2):
    if not importlib.util.find_spec("en_core_web_sm"):
        pytest.skip("needs spaCy's English model: run `make models`")
    (folder := tmp_path / "babylm").mkdir()
    (folder / "a.train").write_text("He cleans his very messy bookshelf.\nHe runs.\n" * 8)
    (folder / "a.dev").write_text("They clean his very messy bookshelf.\n" * 4)
    out = build(
        tmp_path / "out",
        source={"path": str(folder), "validation_split": "validation"},
        vocabulary=None,
        tokenizer=str(gpt2),
        perturbations={"languages": ["hop_control", "hop_words4"]},
        blocks={"seq_len": 10 + 1, "num_shards": 1},
    )
    decode = Tokenizer((blocks := out / "blocks11_hop_words4_seed0") / "tokenizer").decode
    assert decode(tokens(blocks)[:10]) == "He clean his very messy bookshelf🅂 ."
    assert decode(tokens(blocks, "validation")[:10]) == "They clean his very messy bookshelf🄿 ."
    assert read_json(out / "perturbations.json")["hop_control_seed0"]["dropped"] == {
        "verb_cannot_hop": 8
    }


@pytest.mark.slow
def test_each_partition_is_a_hub_config(tmp_path, hub, monkeypatch):
    from datasets import load_dataset

    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    (source := tmp_path / "s.txt").write_text("\n<|endoftext|>\n".join(STORIES))
    settings = SETTINGS | {"perturbations": {"languages": NAMES[2:]}, "exports": ["llmc"]}
    build_recipe(recipe_for(out := tmp_path / "out", source=str(source), **settings), upload=True)
    name = "blocks32_reverse_full_seed0"
    blocks = load_dataset("ada/tiny-tokenized", name, split="train", cache_dir=tmp_path / "hf")
    assert np.ravel(blocks["input_ids"][:]).tolist() == tokens(out / name)
    export_folder(out, "llmc", tmp_path / "export")
    assert (tmp_path / "export/out_train_000000.bin").read_bytes() == (
        out / "exports/llmc/tiny_train_000000.bin"
    ).read_bytes()
