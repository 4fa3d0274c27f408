"""What the first release stored must open in every later one. Never rebuild `format1`."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

from topk_assets import Lexicon, Tokenizer, check
from topk_assets.assets.run import build_recipe
from topk_assets.engine.store import verify
from topk_assets.loader import BlockLoader, StreamLoader
from topk_assets.publish.export import export_folder
from topk_assets.recipe import load_recipe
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


def test_a_saved_state_resumes_on_its_hub_repo(stored, hub):
    folder, saved = stored / "stored", read_json(stored / "states.json")["blocks32"]
    files = {str(path.relative_to(folder)): path for path in folder.glob("blocks32/**/*.*")}
    commit = hub.commit("ada/stored", {name: path.read_bytes() for name, path in files.items()})
    loader = BlockLoader(f"hf://datasets/ada/stored@{commit}/blocks32", batch_size=2, seed=7)
    loader.load_state_dict(saved["state"])
    assert next(iter(loader))["input_ids"].tolist() == saved["next"]


def write_lines(path):
    """The first has a lost quote, which release 1 did not mend. Another ends just after 2 MiB."""
    first = "â€œHi.â€ Ok\n".encode()
    assert len(first) % 16 == 3
    path.write_bytes(first + b"".join(b"The line %06d\n" % n for n in range(140_000)))


@pytest.mark.parametrize("case", ["stories", "validation", "lines"])
def test_a_streams_state_gives_the_rest_of_its_epoch(stored, case):
    saved = read_json(STORED.with_name("format1_streams.json"))[case]
    write_lines(stored / "lines.txt")
    first, second = (StreamLoader(**saved["arguments"]) for _ in range(2))
    first.load_state_dict(saved["state"])
    rest = [next(iter(first))]
    second.load_state_dict(first.state_dict())  # as this release saves it
    ids = np.concatenate([batch["input_ids"] for batch in (*rest, *second)])
    assert hashlib.sha256(ids.astype("<i8")).hexdigest() == saved["rest"]


def test_its_tokenizer_and_stories_export(stored):
    tokenizer = Tokenizer.from_config(stored / "stored/tokenizer", stored / "tokenizer-config.json")
    export_folder(stored / "stored", "nanogpt", stored / "export", workers=1)
    ids = np.fromfile(stored / "export/train.bin", "<u2")
    assert tokenizer.decode(ids) == "".join(kept(stored / "stored", "train"))


def test_its_recipe_builds_over_it(stored):
    build_recipe(load_recipe("recipe.yaml"))
    assert verify(stored / "stored") == (35, [])  # with source_files.json, dropped/, leak-check/
