"""What the first release stored must open in every later one. Never rebuild `format1`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from topk_assets import Lexicon, Tokenizer, check
from topk_assets.assets.project import materialize
from topk_assets.export import export_folder
from topk_assets.loader import BlockLoader
from topk_assets.recipe import load_recipe
from topk_assets.store import verify
from topk_assets_tests.helpers import kept, read_json

STORED = Path(__file__).with_name("format1")


@pytest.fixture
def stored(project):
    shutil.copytree(STORED, project, dirs_exist_ok=True)
    return project


def test_it_verifies_and_its_stories_are_inside_its_lexicon(stored):
    assert verify(stored / "stored") == (30, [])
    lexicon, stories = Lexicon.read(stored / "stored/lexicon.json"), kept(stored / "stored")
    assert len(stories) == 32 and not any(check(story, lexicon) for story in stories)


@pytest.mark.parametrize("blocks", ["blocks32", "blocks32_reverse_full_seed0"])
def test_a_saved_state_resumes_at_its_next_batch(stored, blocks):
    saved = read_json(stored / "states.json")[blocks]
    loader = BlockLoader(stored / "stored" / blocks, batch_size=2, seed=7)
    loader.load_state_dict(saved["state"])
    assert next(iter(loader))["input_ids"].tolist() == saved["next"]


def test_its_tokenizer_and_stories_export(stored):
    tokenizer = Tokenizer.from_config(stored / "stored/tokenizer", stored / "tokenizer-config.json")
    export_folder(stored / "stored", "nanogpt", stored / "export", workers=1)
    ids = np.fromfile(stored / "export/train.bin", "<u2")
    assert tokenizer.decode(ids) == "".join(kept(stored / "stored", "train"))


def test_its_recipe_builds_over_it(stored):
    materialize(load_recipe("recipe.yaml"))
    assert verify(stored / "stored") == (33, [])  # it gains source_files.json and dropped/
