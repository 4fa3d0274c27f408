"""What the second release stored must open in every later one. Never rebuild `format2`.

Its archive holds what `single.yaml` built, mirrored and published, and the study, models and scores
of `study.yaml`. It lacks the caches and the models' weights, which are transformers' own format.
`training.tar.xz` holds one training on that study, both unbroken and stopped half-way. Its weights
began with zeros in all but three columns of the embedding, so they compress.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from topk_assets import Lexicon, check
from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.engine.texts import as_texts
from topk_assets.loader import BlockLoader, StreamLoader
from topk_assets.publish import mirror
from topk_assets.publish.export import export_folder
from topk_assets.recipe import load_recipe
from topk_assets.report.show import dropped_stories, kept_stories
from topk_assets.report.study import as_lines as study_lines
from topk_assets.stories.copies import read_signatures, sign
from topk_assets_tests.helpers import kept, read_json
from topk_assets_tests.models.conftest import topk  # noqa: F401

ARCHIVE = Path(__file__).with_name("format2") / "stored.tar.xz"


@pytest.fixture
def stored(project):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(project, filter="data")
    return project


def stories_in(folder):
    lines = (folder / "stories.jsonl").read_text().splitlines()
    return [json.loads(line)["text"] for line in lines]


def next_batch(loader):
    return {name: rows.tolist() for name, rows in next(iter(loader)).items()}


def assert_same_weights(*models):
    """But for the last bits, which vary with the machine."""
    from safetensors.numpy import load_file

    found, expected = (load_file(model / "model.safetensors") for model in models)
    for name, weights in expected.items():
        np.testing.assert_allclose(found[name], weights, atol=1e-5)


def publish_again(stored, hub):
    for folder in stored.glob("hub/*/ada/*"):
        files = (path for path in folder.rglob("*") if path.is_file())
        content = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        repo = hub.repo(f"ada/{folder.name}", folder.parts[-3], private=True)
        repo.commit(content, title="Build single from source revision f0c9")


def test_every_folder_verifies(stored):
    assert verify(stored / "single") == verify(stored / "mirror") == (19, [])
    assert mirror.verify((stored / "mirror").as_uri()) == (19, [])
    assert verify(stored / "study") == (39, [])


def test_its_passages_lead_to_their_stories_and_are_inside_its_lexicon(stored):
    lexicon, stories = Lexicon.read(stored / "single/lexicon.json"), stories_in(stored)
    passages = kept_stories(stored / "single", 100)
    assert len(passages) == 47 and max(passage["part"] for passage in passages) > 0
    assert all(passage["original"] in stories[passage["source_row"]] for passage in passages)
    assert not any(check(passage["text"], lexicon) for passage in passages)
    assert not check("a & a", lexicon) and check("a # a", lexicon)
    export_folder(stored / "single", "nanogpt", stored / "export", workers=1)
    assert len(np.fromfile(stored / "export/train.bin", "<u2")) == 2392


def test_its_dropped_stories_say_why(stored):
    [symbol], _ = dropped_stories(stored / "single", 5, "symbol")
    [hard], _ = dropped_stories(stored / "single", 1, "no_passage")
    assert symbol["blame"] == ["@"] and len(hard["blame"]) > 3


def test_its_signatures_are_those_of_its_stories(stored):
    ids, stories = sorted({*kept(stored / "single", column="id")}), stories_in(stored)
    expected = sign(as_texts([stories[id] for id in ids]))
    found = read_signatures(stored / "single/signatures/00000.bin")
    assert sorted(map(bytes, found)) == sorted(map(bytes, expected))


@pytest.mark.parametrize("place", ["single", "mirror", "file://{}/mirror", "hf"])
def test_a_state_of_padded_blocks_resumes_on_each_copy(stored, hub, monkeypatch, place):
    if place == "hf":
        monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
        publish_again(stored, hub)
        place = f"hf://datasets/ada/single-tokenized@{hub.repo('ada/single-tokenized').head}"
    saved = read_json(stored / "states.json")["padded"]
    loader = BlockLoader(f"{place.format(stored)}/blocks32", **saved["arguments"])
    loader.load_state_dict(saved["state"])
    assert next_batch(loader) == saved["next"]
    assert any((batch["labels"] == -100).any() for batch in loader)


def test_each_rank_of_a_shared_stream_resumes(stored):
    ranks = read_json(stored / "states.json")["shared"]
    for saved in ranks:
        loader = StreamLoader(**saved["arguments"])
        loader.load_state_dict([each["state"] for each in ranks])
        assert next_batch(loader) == saved["next"]


def test_a_rebuild_knows_its_files_in_the_mirror_and_on_the_hub(stored, hub, monkeypatch, capsys):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    publish_again(stored, hub)
    recipe = stored / "single.yaml"
    recipe.write_text(recipe.read_text().replace("num_shards: 2", "num_shards: 1"))
    build_recipe(load_recipe(recipe), upload=True)
    assert "blocks.num_shards from 2 to 1" in "".join(capsys.readouterr())
    shards = ["blocks32/train-00000-of-00001.parquet"]
    assert [name for name in hub.repo("ada/single-tokenized").files if "train" in name] == shards
    assert [*(stored / "mirror").glob("blocks32/train-*")] == [stored / "mirror" / shards[0]]
    assert verify(stored / "mirror")[1] == []


def test_its_study_loads_and_builds_again(stored):
    study = read_json(stored / "study/study.json")
    assert "control" in "".join(study_lines(study))
    for arm in study["arms"]:
        loader = BlockLoader(stored / "study" / arm["name"], batch_size=1)
        assert len([*loader]) == arm["train"]["blocks"]["32"]
    scores = read_json(stored / "study/scores.json")
    build_recipe(load_recipe("study.yaml"))
    assert verify(stored / "study")[1] == [] and len([*stored.glob("study/models/*")]) == 2
    assert [*map(read_json, stored.glob("study/earlier-scores/*/scores.json"))] == [scores]


@pytest.mark.slow
def test_its_model_is_known_and_takes_a_prompt(stored, topk):  # noqa: F811
    import transformers

    model = stored / "study" / read_json(stored / "study/models.json")[0]["folder"]
    topk("train", "study/k120", "--out", model, "--tokens", 2048)
    assert not (model / "model.safetensors").exists()  # it counts as trained already
    with pytest.raises(TopkError, match="whose seed is 0, not 1"):
        topk("train", "study/k120", "--out", model, "--tokens", 2048, "--seed", 1)

    config = transformers.AutoConfig.from_pretrained(model)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(model)
    options = "--prompt", "It was huge.", "-n", 1, "--max-tokens", 3, "--json"
    assert topk("generate", model, *options)[0]["text"].startswith("It was very big.")
    [scored] = topk("evaluate", model, "--data", "study", "--json")["models"]
    assert (scored["dataset"], scored["k"], scored["tokens"]) == ("study-k120", 120, 2048)


@pytest.mark.slow
def test_its_unfinished_training_ends_as_the_unbroken_one_did(stored, topk):  # noqa: F811
    with tarfile.open(ARCHIVE.with_name("training.tar.xz")) as archive:
        archive.extractall(stored, filter="data")
    topk("train", "study/k120", "--out", "unfinished", "--tokens", 8192)
    assert_same_weights(stored / "unfinished", stored / "unbroken")
