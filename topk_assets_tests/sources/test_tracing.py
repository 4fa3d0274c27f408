import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.sources import rows
from topk_assets.sources.source import table_name, trace_story
from topk_assets_tests.helpers import build, kept
from topk_assets_tests.sources.corpora import write

SIZES = {
    "train/a.jsonl": 23,
    "train/b.jsonl": 0,
    "train/c/d.parquet": 30,
    "train/e.jsonl": 17,
    "validation/f.jsonl": 9,
}


def story(file, row):
    return f"This is row {row} of {file}."


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({}, {}),
        ({"seed": 3, "validation_split": "validation"}, {}),
        ({"rows": [10, 60], "validation_rows": [20, 27]}, {"limit": 30}),
        ({"seed": 3, "validation_split": "validation"}, {"total_tokens": 900}),
        ({"rows": [10, 60], "validation_rows": [20, 27]}, {"total_tokens": 9000}),
        ({"per_shard_cap_tokens": 200}, {"total_tokens": 9000}),
    ],
)
def test_each_kept_story_leads_to_its_file_and_row(tmp_path, monkeypatch, keys, changes):
    monkeypatch.setattr(rows, "CHUNK_ROWS", 8)
    for file, size in SIZES.items():
        write(tmp_path / "in" / file, [story(file, row) for row in range(size)])
    source = {"path": str(tmp_path / "in"), "name": "tales", **keys}
    out = build(tmp_path / "out", source=source, vocabulary=None, blocks={"seq_len": 8}, **changes)
    name = "tales" if "total_tokens" in changes else None
    for split in ("train", "validation"):
        found = [trace_story(out, id, split, name) for id in kept(out, split, "id")]
        assert [story(*place) for place in found] == kept(out, split) != []
        assert split == "validation" or len({place.file for place in found}) > 1
    assert str(tmp_path) not in (out / table_name(name)).read_text()
    with pytest.raises(TopkError, match="No train row has the id 500"):
        trace_story(out, 500, "train", name)


def test_a_missing_or_damaged_table_is_named(tmp_path):
    with pytest.raises(TopkError, match=r"source_files\.json does not exist"):
        trace_story(tmp_path, 0, "train")
    (tmp_path / table_name()).write_text("[]")
    with pytest.raises(TopkError, match=r"source_files\.json: it is damaged"):
        trace_story(tmp_path, 0, "train")
