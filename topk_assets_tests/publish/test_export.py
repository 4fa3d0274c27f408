import errno
import shlex
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.publish import export_formats
from topk_assets_tests.helpers import digests, run
from topk_assets_tests.publish.layouts import export, story_folder


def refusal(folder, out, format="megatron"):
    with pytest.raises(TopkError) as error:
        export(folder, format, out)
    return str(error.value)


def visible(folder):
    return {name for name in digests(folder) if not name.startswith(".")}


def test_exporting_again_leaves_no_stale_file_and_keeps_others(built, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    common = {"notes.txt", "tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json"}
    with monkeypatch.context() as patch:
        patch.setattr(export_formats, "LLMC_SHARD_TOKENS", 1000)
        export(built, "llmc", tmp_path)
    assert "tiny_train_000002.bin" in visible(tmp_path)
    export(built, "llmc", tmp_path)
    assert visible(tmp_path) == common | {"tiny_train_000000.bin", "tiny_val_000000.bin"}
    export(built, "nanogpt", tmp_path)
    assert visible(tmp_path) == common | {"train.bin", "val.bin", "meta.pkl"}
    assert verify(tmp_path) == (5, [])
    (tmp_path / "val.bin").write_bytes(b"")
    assert verify(tmp_path)[1][0].startswith("val.bin has 0 bytes")


@pytest.mark.parametrize(
    ("format", "file"),
    [
        ("nanogpt", "val.bin"),
        ("llmc", "tiny_train_000009.bin"),
        ("megatron", "tokenizer/tokenizer.json"),
        ("datatrove", "train/deeper/other.ds"),
        ("datatrove", "validation"),
    ],
)
def test_someone_elses_file_in_the_way_is_refused(built, tmp_path, format, file):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(built / "tokenizer" / "tokenizer.json", tmp_path / file)
    before = digests(tmp_path)
    assert f"{tmp_path / file} is in the way" in refusal(built, tmp_path, format)
    assert digests(tmp_path) == before


def test_a_build_is_no_place_for_an_export(copy):
    before = digests(copy)
    assert "holds a build" in refusal(copy, copy)
    assert "is in the way" in refusal(copy, copy / "blocks128")
    assert "Cannot use" in refusal(copy, copy / "stats.json")
    assert digests(copy) == before


def test_a_full_disk_leaves_the_earlier_export_whole(built, tmp_path, monkeypatch):
    def fill(path, batches, dtype):
        next(batches)
        raise OSError(errno.ENOSPC, "No space left on device")

    export(built, "nanogpt", tmp_path)
    before = digests(tmp_path)
    monkeypatch.setattr(export_formats, "write_megatron_index", fill)
    assert "No room to write" in refusal(built, tmp_path)
    assert digests(tmp_path) == before


def test_an_export_cut_short_while_moving_in_is_reported_and_mended(built, tmp_path, monkeypatch):
    def replace(source, target):
        if target.name == "train.idx":
            raise KeyboardInterrupt
        return original(source, target)

    original = Path.replace
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        export(built, "nanogpt", tmp_path)
        patch.setattr(Path, "replace", replace)
        export(built, "megatron", tmp_path)
    assert "the last build did not finish" in verify(tmp_path)[1]
    export(built, "megatron", tmp_path)
    assert verify(tmp_path) == (6, [])


@pytest.mark.parametrize("inside", ["", "blocks128"])
@pytest.mark.parametrize(
    ("file", "problem"),
    [
        (".topk/unfinished", "did not finish"),
        ("data/train-00001.parquet", "data/train-00001.parquet has 1 bytes"),
        ("data/train-00099.parquet", "is in no manifest"),
    ],
)
def test_a_damaged_build_is_refused(copy, tmp_path, inside, file, problem):
    (copy / file).write_text("x")
    assert problem in refusal(copy / inside, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_without_manifests_a_lost_shard_is_noticed(copy, tmp_path):
    shutil.rmtree(copy / ".topk")
    (copy / "data" / "train-00001.parquet").unlink()
    assert "train stories, but stats.json says" in refusal(copy, tmp_path / "out")
    assert not visible(tmp_path / "out")


def test_a_build_that_changes_meanwhile_is_refused(copy, tmp_path, monkeypatch):
    def write(*arguments):
        original(*arguments)
        (copy / "data" / "train-00000.parquet").write_text("rebuilt")

    original = export_formats.write_megatron_index
    monkeypatch.setattr(export_formats, "write_megatron_index", write)
    assert "changed during the export" in refusal(copy, tmp_path / "out")
    assert not visible(tmp_path / "out")


def test_mistakes_are_named(tmp_path):
    root, out = story_folder(tmp_path / "in", {"train-0": []}), tmp_path / "out"
    shard = root / "data" / "train-0.parquet"
    assert "Use one of: nanogpt, llmc, megatron, datatrove" in refusal(root, out, "megatrom")
    assert "is not a folder" in refusal(tmp_path / "nowhere", out)
    assert "neither stories" in refusal(tmp_path, out)
    assert "no training tokens" in refusal(root, out)
    pq.write_table(pa.table({"text": ["1", None]}), shard)
    assert f"{shard} has nulls" in refusal(root, out)
    pq.write_table(pa.table({"body": ["1"]}), shard)
    assert f"`text` column of {shard}" in refusal(root, out)
    shard.write_text("not Parquet")
    assert f"`text` column of {shard}" in refusal(root, out)
    (root / "stats.json").write_text("{")
    assert f"Cannot read {root / 'stats.json'}" in refusal(root, out)
    (root / "stats.json").unlink()
    shutil.rmtree(root / "tokenizer")
    assert f"{root / 'tokenizer'} is missing" in refusal(root, out)
    assert not visible(out)


def test_the_command_prints_files_counts_and_flags(tmp_path):
    story_folder(tmp_path / "in", {"train-0": ["1 2", "3"]})
    topk, out = Path(sys.executable).with_name("topk"), tmp_path / "a b; $c"
    result = run(topk, "export", "in", "--format", "megatron", "--out", out.name, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "train.bin 10 bytes" in " ".join(result.stdout.split())
    assert "train: 2 stories, 5 tokens\nvalidation: empty" in result.stdout
    assert shlex.split(result.stdout.splitlines()[-1]) == [
        *("--train-data-path", str(out / "train"), "--eval-iters", "0"),
        *("--tokenizer-type", "HuggingFaceTokenizer", "--tokenizer-model", str(out / "tokenizer")),
    ]
