"""`topk build` and `topk sweep`."""

import json
import re
import tempfile

from topk_assets_tests.helpers import SAMPLE, build, read_json, write_recipe


def test_build_takes_every_flag_of_the_script(topk, shared):
    source = (shared / "reference" / "build_topk_dataset.py").read_text()
    flags = set(re.findall(r'add_argument\("(--[\w-]+)', source))
    assert len(flags) == 20
    assert flags <= set(re.findall(r"--[\w-]+", topk("build", "--help").stdout))


def test_flags_override_the_recipe(topk, tmp_path):
    recipe = write_recipe("r.yaml", "out", vocabulary={"k": 280, "max_unk": 5})
    flags = ["--max-unk", 0, "--seq-len", 32, "--seq-len", 64, "--out", "other", "--no-control"]
    topk("build", recipe, *flags)
    for length in (32, 64):
        meta = read_json(tmp_path / f"other/blocks{length}/meta.json")
        assert (meta["k"], meta["filter"]["max_unk"]) == (280, 0)


def test_a_given_lexicon_and_the_default_folder(topk, tmp_path):
    lexicon = build(tmp_path / "first", vocabulary={"k": 320}) / "lexicon.json"
    flags = ["--source", SAMPLE, "--lexicon", lexicon, "--num-shards", 2, "--workers", 1]
    assert "320 lemmas" in topk("build", *flags).stdout
    out = tmp_path / "out/tinystories-top300"
    assert (out / "lexicon.json").read_text() == lexicon.read_text()
    for file in ("stats.json", "blocks512/meta.json"):
        assert read_json(out / file)["k"] == 320


def test_a_sweep_prints_only_json_and_leaves_nothing_behind(topk, tmp_path, monkeypatch):
    recipe = write_recipe("r.yaml", "out", tokenizer="org/absent", sweep={"k": 50, "max_unk": 3})
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    before = set(tmp_path.rglob("*"))
    result = topk("sweep", recipe, "--k", "300,200", "--k", 300, "--rules", "original", "--json")
    assert set(tmp_path.rglob("*")) == before
    rows = json.loads(result.stdout)
    assert [(row["k"], row["max_unk"]) for row in rows] == [(200, 3), (300, 3)]
    out = build(tmp_path / "out", vocabulary={"max_unk": 3, "rules": "original"})
    stats = read_json(out / "stats.json")
    assert rows[1]["kept"] == stats["train"]["kept"] + stats["validation"]["kept"]
