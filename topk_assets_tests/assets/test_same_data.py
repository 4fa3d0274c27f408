"""Whole builds against the script itself, and the libraries that must open them."""

import json
import os
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from topk_assets_tests.helpers import build, read_json, run


def assert_holds(ours, theirs):
    """Every field of theirs is in ours, with the same value."""
    assert {key: ours.get(key) for key in theirs} == theirs


@pytest.mark.slow
@pytest.mark.parametrize("k", [300, 1000])
@pytest.mark.parametrize("corpus", ["tinystories-gpt4", "tinystories-v1"])
def test_real_stories_give_the_scripts_data(shared, project, corpus, k):
    flags = ["--source", shared / "data" / corpus, "--k", k, "--no-upload", "--workers", 1]
    flags += ["--shard-size", 4000, "--val-frac", 0.02]
    if corpus == "tinystories-v1":
        flags += ["--limit", 2100, "--lexicon-sample", 1500, "--shuffle-seed", 3, "--val-frac", 0.2]
        flags += ["--num-shards", 4, "--n-names", 20]  # the script breaks ties among more at random
    theirs, ours = project / "theirs", project / "ours"
    script = shared / "reference" / "build_topk_dataset.py"
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert run(sys.executable, script, *flags, "--out", theirs, env=offline).returncode == 0
    assert run("topk", "build", *flags, "--rules", "original", "--out", ours).returncode == 0

    lexicons = [read_json(out / "lexicon.json") for out in (ours, theirs)]
    assert lexicons[0] == lexicons[1]
    tables = sorted(path.relative_to(theirs) for path in theirs.rglob("*.parquet"))
    assert sorted(path.relative_to(ours) for path in ours.rglob("*.parquet")) == tables
    for name in tables:
        table = pq.read_table(ours / name)
        if name.parent.name == "data":  # the one column that the script lacks
            assert not any(table["retold"].to_pylist())
            table = table.drop_columns("retold")
        assert table.equals(pq.read_table(theirs / name)), name
    for part in ("model", "added_tokens", "pre_tokenizer", "decoder"):
        mine, its = (read_json(out / "tokenizer/tokenizer.json")[part] for out in (ours, theirs))
        assert mine == its
    for name in ("stats.json", "tokenizer/tokenizer_stats.json", "blocks512/meta.json"):
        expected = read_json(theirs / name)
        expected.pop("created", None)
        expected.pop("source", None)  # the script publishes its absolute path
        assert_holds(read_json(ours / name), expected)


LOAD_TOKENIZER = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
ids = tokenizer("<NAME_1> saw the <UNK_12>.<|endoftext|>")["input_ids"]
print(json.dumps([transformers.__version__, ids, tokenizer.decode(ids), tokenizer.eos_token_id]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("version", "venv"), [("4.45.", ".venv-transformers4"), ("5.", None)])
def test_the_tokenizer_loads_with_auto_tokenizer(tmp_path, version, venv):
    python = Path(__file__).parents[2] / venv / "bin/python" if venv else Path(sys.executable)
    if not python.exists():
        pytest.skip(f"needs {venv}, which .ci/run makes")
    out = build(tmp_path / "out", vocabulary={"rules": "original"})
    vocab = read_json(out / "tokenizer/tokenizer.json")["model"]["vocab"]
    expected = [vocab[t] for t in ("<NAME_1>", "Ġsaw", "Ġthe", " <UNK_12>", ".", "<|endoftext|>")]
    loaded = json.loads(run(python, "-c", LOAD_TOKENIZER, out / "blocks128/tokenizer").stdout)
    assert loaded[0].startswith(version)
    assert loaded[1:] == [expected, "<NAME_1> saw the <UNK_12>.<|endoftext|>", 0]


@pytest.mark.parametrize("val_frac", [0.0, 0.02, 0.1])
def test_stories_and_blocks_load_with_datasets(tmp_path, val_frac):
    import datasets

    out = build(tmp_path / "out", val_frac=val_frac, shard_size=20)
    stats, meta = read_json(out / "stats.json"), read_json(out / "blocks128/meta.json")
    splits = ["train", "validation"] if val_frac else ["train"]
    stories = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")
    assert stories.num_rows == {split: stats[split]["kept"] for split in splits}
    blocks = datasets.load_dataset(str(out / "blocks128"), cache_dir=tmp_path / "cache")
    assert blocks.num_rows == {split: meta["splits"][split]["blocks"] for split in splits}
    assert len(blocks["train"][0]["input_ids"]) == 128
