import json

import pytest

from topk_assets.errors import TopkError
from topk_assets.store import Manifest, fingerprint
from topk_assets.store.manifest import DamagedManifest

CONTENT = {"format": 1, "name": "a", "fingerprint": "f", "inputs": {}, "files": {}, "facts": {}}


def read(tmp_path, **changes):
    content = CONTENT | changes
    (tmp_path / "a.json").write_text(json.dumps(content | {"checksum": fingerprint(content)}))
    return Manifest.read(tmp_path / "a.json")


@pytest.mark.parametrize("file", ["../outside", "/absolute", "data/../../outside", ".topk/lock"])
def test_a_manifest_cannot_name_a_file_outside_its_folder(tmp_path, file):
    record = {"size": 0, "sha256": ""}
    assert list(read(tmp_path, files={"data/inside": record}).files) == ["data/inside"]
    with pytest.raises(DamagedManifest):
        read(tmp_path, files={file: record})


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    with pytest.raises(TopkError, match="Upgrade") as refusal:
        read(tmp_path, format=2)
    assert not isinstance(refusal.value, DamagedManifest)
