from pathlib import Path

import dagster as dg
import pytest

from topk_assets.assets.run import build_recipe
from topk_assets.definitions.project import definitions_for
from topk_assets.recipe import Recipe, load_recipe, read_settings
from topk_assets_tests.helpers import STORIES, kept, read_json
from topk_assets_tests.sources.adapter_repos import fill_hub

RECIPES = Path(__file__).parents[1] / "recipes"


def test_they_all_load_together():
    files = [*sorted(RECIPES.glob("*.yaml")), *RECIPES.glob("*/*.yaml")]
    definitions = definitions_for(lambda: [*map(load_recipe, files)])
    dg.Definitions.validate_loadable(definitions)
    keys = {key.to_user_string() for key in definitions.resolve_all_asset_keys()}
    assert {"perturbed_blocks", "seven-source-mix/stories_dclm", "my-stories/blocks256"} <= keys
    assert {"passages/model", "tinystories-study/k200/blocks512"} <= keys


def test_a_folder_with_a_story_in_each_file(project, caplog):
    caplog.set_level("INFO", "topk_assets")
    (folder := project / "my-stories").mkdir()
    (folder / "README.txt").write_text("These are my stories, one in each of the files.")
    for number, story in enumerate(STORIES[:40]):
        (folder / f"{number:02d}.TXT").write_text(f"{story}\n\nThe end.", "utf-16")
    build_recipe(load_recipe(RECIPES / "local-folder.yaml").model_copy(update={"workers": 1}))
    assert [text[-10:] for text in kept(project / "out/my-stories")] == ["\n\nThe end."] * 40
    assert "separator: files" in caplog.text


def test_the_seven_source_mix_downloads_only_what_it_needs(project, hub, monkeypatch):
    from datasets import load_dataset

    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    monkeypatch.setattr("topk_assets.sources.sampling.LARGE_BYTES", 0)  # as the real ones are
    monkeypatch.setattr("topk_assets.sources.sampling._FILES", 1)  # these repos have only a few
    monkeypatch.setattr("topk_assets.stories.quota._FILES", 1)
    settings = read_settings(RECIPES / "seven-source-mix.yaml")
    settings["source"][-1] |= fill_hub(hub, rows=30)["code_python"]
    del settings["source"][-2]["sites"]
    settings |= {"total_tokens": 6000, "tokenizer": {"vocab_size": 400}, "workers": 1}
    settings["blocks"] = {"seq_len": 64, "num_shards": 2}
    build_recipe(Recipe.from_settings(settings, origin="test"), upload=True)

    stats = read_json(project / "out/seven-source-mix/stats.json")
    for source in settings["source"]:
        facts = stats["sources"][source["adapter"]]
        assert facts["tokens"] >= facts["wanted_tokens"] == pytest.approx(6000 * source["weight"])
        assert facts["revision"] == hub.repo(facts["source"]).head
    fetched = {request.path for request in hub.requests(r"GET .*/resolve/.*\.(parquet|zst)")}
    assert 7 <= len(fetched) <= 14  # of each source, a file for the sample and one for the quota
    stories = load_dataset("ada/seven-source-mix", split="train", cache_dir=project / "hf")
    assert len(stories) == stats["train"]["kept"]
