import errno
import json

import pytest

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import DamagedManifest, FileRecord, Manifest, fingerprint, seal
from topk_assets.engine.store import Store, verify

CONTENT = {"format": 1, "name": "a", "fingerprint": "f", "inputs": {}, "files": {}, "facts": {}}


def read(tmp_path, **changes):
    content = CONTENT | changes
    (tmp_path / "a.json").write_text(json.dumps(content | {"checksum": fingerprint(content)}))
    return Manifest.read(tmp_path / "a.json")


@pytest.mark.parametrize(
    "file", ["../outside", "/absolute", "data/../../outside", ".topk/lock", "a" * 256]
)
def test_a_manifest_cannot_name_a_file_outside_its_folder(tmp_path, file):
    record = {"size": 0, "sha256": ""}
    assert list(read(tmp_path, files={"data/inside": record}).files) == ["data/inside"]
    with pytest.raises(DamagedManifest):
        read(tmp_path, files={file: record})


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    with pytest.raises(TopkError, match="Upgrade") as refusal:
        read(tmp_path, format=2)
    assert not isinstance(refusal.value, DamagedManifest)


def test_a_manifest_that_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "a.json").mkdir()
    with pytest.raises(TopkError, match=r"a\.json: Is a directory"):
        Manifest.read(tmp_path / "a.json")


@pytest.fixture
def built(tmp_path):
    with (store := Store(tmp_path)).locked():
        ((draft := store.scratch()) / "file").touch()
        store.commit("a", "f", {}, seal(draft, {}))
        store.mark_finished()
    assert verify(tmp_path) == (1, [])
    return tmp_path


def test_verify_lists_a_file_that_it_cannot_read(built, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(FileRecord, "of", fail)
    assert verify(built)[1] == ["file cannot be read (Input/output error)"]


def test_verify_notices_a_build_that_starts_installing_meanwhile(built, monkeypatch):
    monkeypatch.setattr(
        FileRecord, "difference", lambda *_, **__: (built / ".topk/unfinished").touch()
    )
    assert verify(built)[1] == ["the last build did not finish"]


def test_a_lock_that_cannot_be_opened_is_a_warning_to_whoever_only_asks(built, caplog):
    (built / ".topk/lock").unlink(missing_ok=True)
    (built / ".topk/lock").mkdir()
    assert not Store(built).is_locked()
    assert "Cannot tell whether" in caplog.text
