"""A trained tokenizer's placeholders, and the pad token that lets a model learn to stop."""

import random
import re
import shutil
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase

import pytest
from transformers import AutoTokenizer, DataCollatorForLanguageModeling

from topk_assets import Tokenizer
from topk_assets.assets.run import build_recipe
from topk_assets.assets.tokenizer import _learn
from topk_assets.recipe import TokenizerSpec, load_recipe
from topk_assets.tokens.byte_level import END, PAD, RESERVED
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.train import Counts
from topk_assets_tests.helpers import STORIES, build, read_json, write_jsonl
from topk_assets_tests.publish.layouts import export
from topk_assets_tests.tokens.conftest import TRAINED

FORMAT1 = Path(__file__).parents[1] / "format1"


@pytest.mark.parametrize("kind", TRAINED)
def test_the_collator_keeps_the_end_tokens_label_in_every_copy(built, kind, tmp_path):
    out = built(kind)
    files, pad = TokenizerFiles.read(out / "tokenizer"), Tokenizer(out / "tokenizer").vocab_size - 1
    export(out, "nanogpt", tmp_path / "export")
    files.with_added(["🅁"]).write(tmp_path / "marked/tokenizer")
    alone = Path(shutil.copy(out / "tokenizer" / files.file, tmp_path))
    TokenizerFiles.read(alone).write(tmp_path / "given/tokenizer")
    assert Tokenizer(alone).pad_id == pad
    for copy in out, out / "blocks128", *(tmp_path / n for n in ("export", "marked", "given")):
        ours, theirs = (
            Tokenizer(copy / "tokenizer"),
            AutoTokenizer.from_pretrained(copy / "tokenizer"),
        )
        assert ours.pad_id == theirs.pad_token_id == pad and len(theirs) == ours.vocab_size
        short, long = ours.encode_batch(["A dog.", "The dog ran to the park."], False, True)
        collate = DataCollatorForLanguageModeling(theirs, mlm=False, return_tensors="np")
        batch = collate([{"input_ids": short}, {"input_ids": long}])
        assert batch["labels"].tolist() == [short + [-100] * (len(long) - len(short)), long]
        assert ours.decode(batch["input_ids"][0]) == "A dog."


def test_release_1_opens_unchanged_and_its_recipe_moves_no_id(project):
    shutil.copytree(FORMAT1, project, dirs_exist_ok=True)
    folder = project / "stored/tokenizer"
    old, model = Tokenizer(folder), read_json(folder / "tokenizer.json")
    assert old.pad_id == old.eos_id
    TokenizerFiles.read(folder).write(project / "copy")
    assert TokenizerFiles.read(project / "copy") == TokenizerFiles.read(folder)
    build_recipe(load_recipe("recipe.yaml"))
    new = read_json(folder / "tokenizer.json")
    pad = new["added_tokens"].pop()
    assert new == model and (pad["content"], pad["id"]) == (PAD, old.vocab_size)


def test_the_scripts_tokenizer_gets_none(tmp_path):
    tokenizer = Tokenizer(build(tmp_path, vocabulary={"rules": "original"}) / "tokenizer")
    assert tokenizer.pad_id == tokenizer.eos_id and tokenizer.enc.token_to_id(PAD) is None


@pytest.mark.parametrize("kind", TRAINED)
@pytest.mark.slow
def test_the_smallest_limit_still_trains_and_16_bits_still_suffice(kind, tmp_path):
    rng = random.Random(0)
    words = Counts.of({"".join(rng.choices(ascii_lowercase, k=6)): 2 for _ in range(66_000)})
    smallest = 265 if kind == "rustbpe" else 257
    for limit, size in (smallest, smallest + 1), (65_536, 65_536):
        spec = TokenizerSpec(kind=kind, vocab_size=limit)
        trained = _learn(spec, {}, False, tmp_path, (words, Counts())).load()
        assert (trained.vocab_size, trained.controls[PAD]) == (size, size - 1)


STRANGERS = ["z" + "".join(letters) for letters in islice(product("qxjkv", repeat=3), 70)]
CROWDED = " ".join(
    f"He saw the {word} with {word.title()}o and {10_000 + number} dogs."
    for number, word in enumerate(STRANGERS)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    work = tmp_path_factory.mktemp("placeholders")
    source = write_jsonl(work / "stories.jsonl", [*STORIES, CROWDED])
    return build(work / "out", source=source, vocabulary={"max_unk": None}) / "tokenizer"


@pytest.fixture(scope="module")
def tokenizer(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("kind", RESERVED)
def test_every_placeholder_of_the_data_is_one_token(tokenizer, kind):
    assert RESERVED[kind] < len(STRANGERS)
    for number, space in product(range(1, len(STRANGERS) + 1), ("", " ")):
        assert len(tokenizer.encode(f"{space}<{kind}_{number}>", add_special_tokens=False)) == 1


def test_skipping_special_tokens_removes_only_the_end_token(tokenizer):
    text = '<NAME_1> said, "<UNK_2>!" and saw <NUM_1> <UNK_70>s in <NAME_2>\'s box.'
    assert tokenizer.decode(tokenizer.encode(text + END), skip_special_tokens=True) == text


def test_no_merge_is_spent_on_a_piece_of_a_placeholder(folder):
    merges = ["".join(pair) for pair in read_json(folder / "tokenizer.json")["model"]["merges"]]
    assert len(merges) > 300
    assert [merge for merge in merges if re.search("[<>_]|UN|NK|NA|NU", merge)] == []
