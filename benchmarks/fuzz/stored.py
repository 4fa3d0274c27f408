"""Targets for the small files of a build, a mirror, a model or a Hub repo, read as commands do.

Each starts from the real ones in the tests' `format2`.
"""

import io
import json
import os
import tarfile
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from random import Random

import huggingface_hub as hf
import yaml

from benchmarks.fuzz.mutations import damage, odd_json, odd_yaml
from topk_assets import Tokenizer
from topk_assets.assets.last_build import make_way
from topk_assets.cli import models as model_commands
from topk_assets.cli.folders import show
from topk_assets.loader import BlockLoader
from topk_assets.models.network import Record
from topk_assets.publish import mirror as reading
from topk_assets.publish import mirror as writing
from topk_assets.publish.cards import recipe_in, rewriting_of
from topk_assets.publish.export import open_origin
from topk_assets.publish.hub import RECORD, Digests, Repo
from topk_assets.publish.remote import Remote
from topk_assets.recipe import Recipe
from topk_assets.recipe.made_from import Input, MadeFrom
from topk_assets.stories import api

_ARCHIVE = Path(__file__).parents[2] / "topk_assets_tests/format2/stored.tar.xz"

_MADE_FROM = MadeFrom(sources=[Input(name="stories.jsonl")])


def stats(path: Path, random: Random) -> None:
    """With no manifests, as in a download."""
    _lay_out_oddly("single", path, path.name, random, without=".topk/")
    _show(path.parent, dropped=True)
    assert open_origin(path.parent).has_several_sources in (True, False)


def source_files(path: Path, random: Random) -> None:
    _lay_out_oddly("single", path, path.name, random)
    _show(path.parent)


def dropped(path: Path, random: Random) -> None:
    _lay_out("single", build := path.parent)
    file = build / "dropped" / path.name
    rows = {row["reason"]: row for row in map(json.loads, file.read_text().splitlines())}
    file.write_bytes(odd_json(random.choice([*rows.values()]), random) + b"\n")
    _show(build, dropped=True)


def own_card(path: Path, random: Random) -> None:
    """People edit a README.md. `topk show`, `topk train` and a rebuild read its recipe."""
    _lay_out("single", build := path.with_name("build"), without=".topk/recipe.json")
    card = (path := build / path.name).read_bytes()
    shown = yaml.safe_dump(settings := recipe_in(card.decode()), sort_keys=False).encode()
    assert shown in card
    odd = card.replace(shown, odd_yaml(settings, random))
    path.write_bytes(damage(card, random) if random.random() < 0.2 else odd)
    if random.random() < 0.5:
        _plan_rebuild(build)
    else:
        api.rewrite("Tom saw an owl.", build / "lexicon.json", **rewriting_of(build))


def recipe_note(path: Path, random: Random) -> None:
    """A damaged one is a warning."""
    _lay_out_oddly("single", path / "build", ".topk/recipe.json", random)
    _plan_rebuild(path)


def study(path: Path, random: Random) -> None:
    path.write_bytes(odd_json(json.loads(_files("study")[path.name]), random))
    assert model_commands._blocks_in(path.parent).is_relative_to(path.parent)


def training_record(path: Path, random: Random) -> None:
    records = [data for name, data in _files("study").items() if name.endswith(path.name)]
    path.write_bytes(odd_json(json.loads(random.choice(records)), random))
    (lexicon := path.with_name("lexicon.json")).write_bytes(_files("single")["lexicon.json"])
    record = Record.read(path.parent)
    assert record and json.dumps(record.run)
    api.rewrite("Tom saw an owl.", lexicon, **record.rewriting)


def tokenizer_config(path: Path, random: Random) -> None:
    _lay_out_oddly("single/tokenizer", path / "file", "tokenizer_config.json", random)
    assert Tokenizer(path).encode("A cat.", add_eos=True)


def saved_config(path: Path, random: Random) -> None:
    Tokenizer("bytes").save_config(path)
    path.write_bytes(odd_json(json.loads(path.read_bytes()), random))
    assert Tokenizer.from_config("bytes", path).encode("A cat.")


def block_shard(path: Path, random: Random) -> None:
    """Padded, and with no manifest to catch the damage first."""
    os.environ["TOPK_CACHE"] = str(path.with_name("cache"))
    _lay_out("single/blocks32", path)
    shard = random.choice(sorted(path.glob("train-*.parquet")))
    shard.write_bytes(damage(shard.read_bytes(), random))
    for batch in BlockLoader(path, batch_size=8, labels="hf"):
        assert batch["input_ids"].shape == (8, 32)


def mirror_ledger(path: Path, random: Random) -> None:
    os.environ["TOPK_CACHE"] = str(path.with_name("cache"))
    _lay_out_oddly("mirror", path / "file", ".topk/mirror.json", random)
    _lay_out("single", build := path.with_name("single"))
    (theirs := path.with_name("theirs")).touch()
    if random.random() < 0.5:
        reading.verify(path.as_uri())
        reading.fetch_blocks(path.as_uri(), path.with_name("cache"))
    else:
        writing.copy(build, Remote.at(str(path)), "single", _MADE_FROM)
        assert reading.verify(path.as_uri())[1] == [] and theirs.exists()


def hub_record(path: Path, random: Random) -> None:
    files = _files("hub/dataset/ada/single")
    files = files | {RECORD: odd_json(json.loads(files[RECORD]), random)}
    tree = {
        name: hf.RepoFile(path=name, size=len(content), oid=Digests.of(content).git)
        for name, content in files.items()
    }

    class InMemory(Repo):
        def read(self, commit: str, file: str) -> bytes:
            return files[file]

    ours = InMemory(path.name, "dataset", "data/.*", _MADE_FROM).our_files("", tree)
    assert all(digests.git == tree[name].blob_id for name, digests in ours.items())


def _show(build: Path, **options: object) -> None:
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")), redirect_stderr(io.StringIO()):
        show(str(build), **options)


def _plan_rebuild(build: Path) -> None:
    """As for a default folder, which is moved aside if it holds another source's build."""
    settings = {"name": "single", "source": "a.txt", "out": str(build)}
    for spare_others in (False, True):
        make_way(Recipe.from_settings(settings, origin=""), spare_others=spare_others)


def _lay_out_oddly(part: str, path: Path, file: str, random: Random, without: str = "") -> None:
    _lay_out(part, path.parent, without)
    (path.parent / file).write_bytes(odd_json(json.loads(_files(part)[file]), random))


def _lay_out(part: str, folder: Path, without: str = "") -> None:
    for name, content in _files(part).items():
        if not (without and name.startswith(without)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


@cache
def _files(part: str) -> dict[str, bytes]:
    with tarfile.open(_ARCHIVE) as archive:
        inside = (each for each in archive if each.name.startswith(f"{part}/") and each.isfile())
        return {m.name.removeprefix(f"{part}/"): archive.extractfile(m).read() for m in inside}
